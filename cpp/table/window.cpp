#include "table/window.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

namespace fanhub::table {
namespace {

constexpr std::size_t max_null_bytes = max_table_bytes / 4 * 3;
constexpr std::size_t spare_bytes = std::size_t{16} << 20;
constexpr std::size_t most_losses = 64;

/// The slack spreads the cost of evicting over many records.
std::size_t with_slack(std::size_t bytes) { return std::max(bytes, spare_bytes) / 2 * 3; }

TableOptions overlapping(TableOptions options) {
  options.in_series = false;
  return options;
}

/// Tells the ages of records that it is shown newest first.
class Ages {
 public:
  explicit Ages(Timestamp present) : present_(present) {}

  Timestamp next(std::string_view topic, Timestamp arrival, Timestamp time, Timestamp its_clock) {
    auto clock = clocks_.find(topic);
    if (clock == clocks_.end()) clock = clocks_.emplace(topic, its_clock).first;
    clock->second = std::max(clock->second, its_clock);
    return std::max(present_ - arrival, clock->second - time);
  }

 private:
  Timestamp present_;
  TextMap<Timestamp> clocks_;
};

}  // namespace

Window::Window(TableOptions options)
    : options_(overlapping(std::move(options))), evict_above_(with_slack(0)) {}

void Window::resize(Timestamp span, std::size_t most_rows) {
  span_ = std::max(span_, span);
  most_rows_ = std::max(most_rows_, most_rows);
}

void Window::add(const Record& record) {
  const Timestamp arrival = arrival_of(record);
  backfill_ = std::max(backfill_, created_ - arrival);
  const Timestamp time = credible_time(time_of(record), arrival);
  auto clock = clocks_.find(record.topic);
  if (clock == clocks_.end()) clock = clocks_.emplace(record.topic, DeviceClock()).first;
  clock->second.observe(time, span_);
  rows_.push_back(
      {.offset = records_.size(),
       .arrival = arrival,
       .time = time,
       .clock = std::min(time, clock->second.now()),
       .high_water = rows_.empty() ? arrival : std::max(arrival, rows_.back().high_water)});
  pack(records_, record);
  if (records_.size() > evict_above_) evict();
}

Table Window::table(Timestamp span, std::size_t most_rows) {
  // A feed that has slowed down would otherwise hold a burst's memory for long.
  if (records_.size() > with_slack(0) && now() - evicted_at_ > std::max(span_, backfill_)) evict();

  const std::vector<const Row*> rows = select(span, most_rows + 1);
  const std::size_t wanted = std::min(rows.size(), most_rows);
  Table table = build(std::span(rows).first(wanted));
  if (table.rows < wanted) {
    table.warnings.push_back("the window lacks its oldest rows: its records have " +
                             std::to_string(table.fields.size()) +
                             " different fields, whose nulls would take over " +
                             std::to_string(max_null_bytes >> 20) + " MiB");
  } else if (rows.size() > most_rows) {
    table.warnings.push_back("the window lacks its oldest rows: the span has more than max_rows=" +
                             std::to_string(most_rows));
  } else if (has_lost_within(span)) {
    table.warnings.push_back(
        "the window lacks its oldest rows, which it has dropped: it keeps the longest span that "
        "has been asked for, in at most max_rows=" +
        std::to_string(most_rows_) + " and " + std::to_string(max_table_bytes >> 20) + " MiB");
  }
  return table;
}

Table Window::build(std::span<const Row* const> rows) {
  std::vector<Field> fields;
  for (bool fresh = false;; fresh = true) {
    for (const Row* const row : std::views::reverse(rows)) {
      builder_->add(packed(*row).unpack(fields));
      if (builder_->null_bytes() > max_null_bytes) break;
    }
    const bool fits = builder_->null_bytes() <= max_null_bytes;
    Table table = builder_->take();
    if (fits) return table;
    // The nulls may be in columns that only earlier tables needed. If not, the oldest rows have
    // shown about how many fit, so it starts again with that many of the newest.
    builder_ = std::make_unique<TableBuilder>(options_, 0);
    if (fresh) rows = rows.first(table.rows * 7 / 8);
  }
}

Packed Window::packed(const Row& row) const { return Packed(records_.view().data() + row.offset); }

std::vector<const Window::Row*> Window::select(Timestamp span, std::size_t most_rows) const {
  const Timestamp present = now();
  Ages ages(present);
  std::vector<const Row*> rows;
  for (const Row& row : std::views::reverse(rows_)) {
    if (rows.size() == most_rows || row.high_water < present - span) break;
    if (ages.next(packed(row).topic(), row.arrival, row.time, row.clock) <= span)
      rows.push_back(&row);
  }
  return rows;
}

void Window::evict() {
  evicted_at_ = now();
  Ages teller(evicted_at_);
  std::vector<Timestamp> ages(rows_.size());
  for (std::size_t i = rows_.size(); i-- > 0;) {
    ages[i] =
        teller.next(packed(rows_[i]).topic(), rows_[i].arrival, rows_[i].time, rows_[i].clock);
  }
  const std::vector<bool> kept = choose_kept(ages);

  Timestamp least_age = std::numeric_limits<Timestamp>::max();
  std::optional<Timestamp> last_arrival;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (kept[i]) continue;
    least_age = std::min(least_age, ages[i]);
    last_arrival = std::max(last_arrival.value_or(0), rows_[i].arrival);
  }
  if (last_arrival) {
    note_loss(least_age, *last_arrival);
    compact(kept);
  }
  evict_above_ = with_slack(records_.size());
}

std::vector<bool> Window::choose_kept(const std::vector<Timestamp>& ages) const {
  std::vector<bool> kept(rows_.size());
  std::size_t rows = 0;
  std::size_t bytes = 0;
  const auto keep_newest = [&](std::size_t row_limit, std::size_t byte_limit, auto is_wanted) {
    for (std::size_t i = rows_.size(); i-- > 0;) {
      if (kept[i] || !is_wanted(i)) continue;
      const std::size_t size = packed(rows_[i]).size();
      if (rows >= row_limit || bytes + size > byte_limit) return;
      kept[i] = true;
      ++rows;
      bytes += size;
    }
  };
  // In this order, so that one stream's distant past cannot crowd out another's recent records.
  keep_newest(most_rows_, max_table_bytes, [&](std::size_t i) { return ages[i] <= span_; });
  keep_newest(most_rows_, max_table_bytes,
              [&](std::size_t i) { return rows_[i].arrival >= evicted_at_ - backfill_; });
  keep_newest(rows_.size(), std::min(max_table_bytes, bytes + spare_bytes),
              [](std::size_t) { return true; });
  return kept;
}

void Window::compact(const std::vector<bool>& kept) {
  std::size_t count = 0;
  std::size_t end = 0;
  TextMap<DeviceClock> clocks;
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    if (!kept[i]) continue;
    Row row = rows_[i];
    if (const std::string_view topic = packed(row).topic(); !clocks.contains(topic))
      clocks.insert(*clocks_.find(topic));
    const std::size_t size = packed(row).size();
    std::memmove(records_.data() + end, records_.data() + row.offset, size);
    row.offset = std::exchange(end, end + size);
    rows_[count++] = row;
  }
  clocks_ = std::move(clocks);
  rows_.resize(count);
  records_.truncate(end);
  if (records_.spare() > 2 * with_slack(end)) {
    Bytes smaller(with_slack(end));
    smaller.append(records_.view());
    records_ = std::move(smaller);
  }
}

void Window::note_loss(Timestamp age, Timestamp arrival) {
  // Every span that reaches a loss that is older in both ways reaches this one too.
  std::erase_if(losses_,
                [=](const auto& old) { return old.first >= age && old.second <= arrival; });
  losses_.emplace(age, arrival);
  if (losses_.size() > most_losses) {
    const auto oldest = losses_.extract(std::prev(losses_.end()));
    Timestamp& next = losses_.rbegin()->second;
    next = std::max(next, oldest.mapped());
  }
}

bool Window::has_lost_within(Timestamp span) const {
  const Timestamp oldest = now() - span;
  return std::ranges::any_of(
      losses_, [=](const auto& loss) { return loss.first <= span && loss.second >= oldest; });
}

}  // namespace fanhub::table
