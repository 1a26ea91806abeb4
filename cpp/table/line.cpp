#include "table/line.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace fanhub::table {
namespace {

constexpr std::int64_t slots_in_span = 2048;

void add_point(Points& points, Moment time, double value) {
  points.times.push_back(static_cast<double>(time) / millisecond);
  points.values.push_back(value);
}

}  // namespace

void Line::Slot::absorb(const Slot& other) {
  if (other.low.value < low.value) low = other.low;
  if (other.high.value >= high.value) high = other.high;
  first = std::min(first, other.first);
  last = std::max(last, other.last);
  arrival = std::max(arrival, other.arrival);
  cut |= other.cut;
}

Line::Line(Moment span) : width_(std::max<Moment>(1, span / slots_in_span)) {}

void Line::add(Moment time, double value, Moment arrival) {
  if (!std::isfinite(value)) {
    cut();
    return;
  }
  const Sample sample{.time = time, .value = value};
  const Slot slot{.low = sample,
                  .high = sample,
                  .first = time,
                  .last = time,
                  .arrival = arrival,
                  .cut = std::exchange(cut_, false)};
  const std::int64_t index = time / width_;
  const auto newest = slots_.empty() ? slots_.end() : std::prev(slots_.end());
  const std::size_t before = slots_.size();
  const auto found = slots_.try_emplace(newest, index, slot);
  if (slots_.size() == before) {
    found->second.absorb(slot);
    return;
  }
  while (slots_.begin()->first < index - slots_in_span) slots_.erase(slots_.begin());
  // Only a clock that has jumped back leaves this many.
  if (std::ssize(slots_) > 2 * slots_in_span) slots_.erase(std::prev(slots_.end()));
}

bool Line::forget(Moment oldest) {
  return std::erase_if(slots_, [oldest](auto& slot) { return slot.second.arrival < oldest; }) > 0;
}

bool Line::pause_before(const std::vector<const Slot*>& slots, std::size_t index) const {
  // A pause is a wait many times as long as is usual among its neighbours.
  constexpr Moment times_usual = 8;
  constexpr std::size_t reach = 4;
  const auto wait_before = [&](std::size_t i) { return slots[i]->first - slots[i - 1]->last; };
  const Moment bound = wait_before(index) / times_usual;
  if (bound <= width_ / 2) return false;
  std::size_t shorter = 0;
  const std::size_t from = index > reach ? index - reach : 1;
  const std::size_t to = std::min(index + reach + 1, slots.size());
  for (std::size_t i = from; i < to; ++i) shorter += wait_before(i) < bound ? 1 : 0;
  return 2 * shorter > to - from;
}

void Line::draw_run(const std::vector<Slot>& run, Moment column, Points& points) const {
  if (run.empty()) return;
  if (!points.times.empty()) add_point(points, run.front().first, std::nan(""));
  for (const Slot& slot : run) {
    const auto [early, late] =
        std::minmax(slot.low, slot.high, [](auto& a, auto& b) { return a.time < b.time; });
    add_point(points, early.time, early.value);
    if (late.time != early.time || late.value != early.value) {
      add_point(points, late.time, late.value);
    }
  }
  // A value with no neighbour would be a line of no length.
  if (run.size() == 1 && run[0].low.value == run[0].high.value) {
    add_point(points, run[0].last + std::max(column, width_), run[0].low.value);
  }
}

Points Line::draw(View view, std::size_t columns) const {
  // One more at each end, so that the line runs to the edges.
  auto begin = slots_.lower_bound(view.from / width_);
  auto end = slots_.upper_bound(view.to / width_);
  if (begin != slots_.begin()) --begin;
  if (end != slots_.end()) ++end;
  std::vector<const Slot*> slots;
  for (auto slot = begin; slot != end; ++slot) slots.push_back(&slot->second);
  if (slots.empty()) return {};

  // Columns are a power of two slots wide, so that they hold still from one drawing to the next.
  const Moment extent =
      std::min(view.to, slots.back()->last) - std::max(view.from, slots.front()->first);
  Moment column = width_;
  while (column < std::min(extent, slots_in_span * width_) / static_cast<Moment>(columns)) {
    column *= 2;
  }

  Points points;
  std::vector<Slot> run;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const Slot& slot = *slots[i];
    if (i > 0 && (slot.cut || pause_before(slots, i))) {
      draw_run(run, column, points);
      run.clear();
    }
    if (!run.empty() && run.back().first / column == slot.first / column) {
      run.back().absorb(slot);
    } else {
      run.push_back(slot);
    }
  }
  draw_run(run, column, points);
  return points;
}

}  // namespace fanhub::table
