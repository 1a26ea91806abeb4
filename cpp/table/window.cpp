#include "table/window.hpp"

#include <limits>
#include <utility>
#include <vector>

#include "record/packed.hpp"

namespace fanhub::table {
namespace {

constexpr std::size_t most_bytes = std::size_t{256} << 20;
constexpr std::size_t gone = std::numeric_limits<std::size_t>::max();

}  // namespace

Window::Window(Shape shape) : builder_(std::move(shape), 0) {}

void Window::resize(Moment span, std::size_t most_rows) {
  span_ = span;
  most_rows_ = most_rows;
}

void Window::add(const Record& record) {
  const Moment arrival = arrival_of(record);
  rows_.push_back({.offset = records_.size(),
                   .arrival = arrival,
                   .time = credible_time(record, time_field, arrival)});
  pack(records_, record);
  // The slack spreads the cost of evicting over many records.
  if (rows_.size() > most_rows_ + (most_rows_ / 2) || records_.size() > most_bytes / 2 * 3) evict();
}

void Window::evict() {
  const Moment oldest = now() - span_;
  if (crowded_out_ < oldest) crowded_out_.reset();
  TextMap<Moment> latest;
  std::size_t rows = 0;
  std::size_t bytes = 0;
  for (auto row = rows_.rbegin(); row != rows_.rend(); ++row) {
    const Packed packed(records_.data() + row->offset);
    auto clock = latest.find(packed.topic());
    if (clock == latest.end()) clock = latest.emplace(packed.topic(), row->time).first;
    clock->second = std::max(clock->second, row->time);
    if (row->arrival < oldest || row->time < clock->second - span_) {
      row->offset = gone;
      continue;
    }
    bytes += packed.size();
    if (++rows > most_rows_ || bytes > most_bytes) {
      row->offset = gone;
      crowded_out_ = std::max(crowded_out_.value_or(row->arrival), row->arrival);
    }
  }
  if (std::erase_if(rows_, [](const Row& row) { return row.offset == gone; }) == 0) return;

  std::size_t end = 0;
  for (Row& row : rows_) {
    const std::size_t size = Packed(records_.data() + row.offset).size();
    std::memmove(records_.data() + end, records_.data() + row.offset, size);
    row.offset = std::exchange(end, end + size);
  }
  records_.truncate(end);
  if (end == 0) records_.clear();
}

void Window::each(const std::function<void(const Record&, Moment)>& visit) {
  evict();
  std::vector<Field> fields;
  for (const Row& row : rows_) visit(Packed(records_.data() + row.offset).unpack(fields), row.time);
}

Table Window::table() {
  each([this](const Record& record, Moment /*time*/) { builder_.add(record); });
  Table table = builder_.take();
  if (crowded_out_) {
    table.doubts.push_back("the window has lost its oldest rows: it holds at most max_rows=" +
                           std::to_string(most_rows_) + " and " + std::to_string(most_bytes >> 20) +
                           " MiB");
  }
  return table;
}

}  // namespace fanhub::table
