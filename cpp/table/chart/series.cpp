#include "table/chart/series.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

namespace fanhub::table {
namespace {

constexpr std::int64_t buckets_in_span = 2048;

void add_point(Points& points, Timestamp time, double value) {
  points.times.push_back(static_cast<double>(time) / millisecond);
  points.values.push_back(value);
}

}  // namespace

void Series::Bucket::absorb(const Bucket& other) {
  if (other.low.value < low.value) low = other.low;
  if (other.high.value >= high.value) high = other.high;
  first = std::min(first, other.first);
  last = std::max(last, other.last);
  arrival = std::max(arrival, other.arrival);
  cut |= other.cut;
}

Series::Series(Timestamp span) : width_(std::max<Timestamp>(1, span / buckets_in_span)) {}

void Series::add(Timestamp time, double value, Timestamp arrival) {
  if (!std::isfinite(value)) {
    cut();
    return;
  }
  clock_.observe(time, width_ * buckets_in_span);
  const Sample sample{.time = time, .value = value};
  const Bucket bucket{.low = sample,
                      .high = sample,
                      .first = time,
                      .last = time,
                      .arrival = arrival,
                      .cut = std::exchange(cut_, false)};
  const std::int64_t index = time / width_;
  const auto newest = buckets_.empty() ? buckets_.end() : std::prev(buckets_.end());
  const std::size_t before = buckets_.size();
  const auto found = buckets_.try_emplace(newest, index, bucket);
  if (buckets_.size() == before) {
    found->second.absorb(bucket);
    return;
  }
  const std::int64_t oldest = std::min(index, clock_.now() / width_) - buckets_in_span;
  while (buckets_.begin()->first < oldest) buckets_.erase(buckets_.begin());
  // Only a clock that has jumped back leaves this many.
  if (std::ssize(buckets_) > 2 * buckets_in_span) buckets_.erase(std::prev(buckets_.end()));
}

bool Series::forget(Timestamp oldest) {
  return std::erase_if(buckets_,
                       [oldest](auto& bucket) { return bucket.second.arrival < oldest; }) > 0;
}

bool Series::pause_before(const std::vector<const Bucket*>& buckets, std::size_t index) const {
  // A pause is a wait many times as long as is usual among its neighbours.
  constexpr Timestamp times_usual = 8;
  constexpr std::size_t reach = 4;
  const auto wait_before = [&](std::size_t i) { return buckets[i]->first - buckets[i - 1]->last; };
  const Timestamp bound = wait_before(index) / times_usual;
  if (bound <= width_ / 2) return false;
  std::size_t shorter = 0;
  const std::size_t from = index > reach ? index - reach : 1;
  const std::size_t to = std::min(index + reach + 1, buckets.size());
  for (std::size_t i = from; i < to; ++i) shorter += wait_before(i) < bound ? 1 : 0;
  return 2 * shorter > to - from;
}

void Series::draw_run(const std::vector<Bucket>& run, Points& points) {
  if (run.empty()) return;
  if (!points.times.empty()) add_point(points, run.front().first, std::nan(""));
  for (const Bucket& bucket : run) {
    const auto [early, late] =
        std::minmax(bucket.low, bucket.high, [](auto& a, auto& b) { return a.time < b.time; });
    add_point(points, early.time, early.value);
    if (late.time != early.time || late.value != early.value) {
      add_point(points, late.time, late.value);
    }
  }
}

Points Series::draw(View view, std::size_t columns) const {
  // One more at each end, so that the line runs to the edges.
  auto begin = buckets_.lower_bound(view.from / width_);
  auto end = buckets_.upper_bound(view.to / width_);
  if (begin != buckets_.begin()) --begin;
  if (end != buckets_.end()) ++end;
  std::vector<const Bucket*> buckets;
  for (auto bucket = begin; bucket != end; ++bucket) {
    const auto is_near = [&](Timestamp time) {
      return std::abs(bucket->first - (time / width_)) <= buckets_in_span;
    };
    if (is_near(clock_.now()) || is_near(clock_.last())) buckets.push_back(&bucket->second);
  }
  if (buckets.empty()) return {};

  // Columns are a power of two buckets wide, so that they hold still from one drawing to the next.
  const Timestamp extent =
      std::min(view.to, buckets.back()->last) - std::max(view.from, buckets.front()->first);
  Timestamp column = width_;
  while (column < std::min(extent, buckets_in_span * width_) / static_cast<Timestamp>(columns)) {
    column *= 2;
  }

  Points points;
  std::vector<Bucket> run;
  for (std::size_t i = 0; i < buckets.size(); ++i) {
    const Bucket& bucket = *buckets[i];
    if (i > 0 && (bucket.cut || pause_before(buckets, i))) {
      draw_run(run, points);
      run.clear();
    }
    if (!run.empty() && run.back().first / column == bucket.first / column) {
      run.back().absorb(bucket);
    } else {
      run.push_back(bucket);
    }
  }
  draw_run(run, points);
  return points;
}

}  // namespace fanhub::table
