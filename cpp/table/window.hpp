#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>

#include "table/builder.hpp"

namespace fanhub::table {

/// The recent records. One leaves when it arrived more than a span ago, or when a later record of
/// its topic is more than a span ahead of it by their own times. So each device is judged by its
/// own clock, a recording by its recorded one, and a topic that falls silent still drains.
class Window final : public Collector {
 public:
  explicit Window(Shape shape);

  void resize(Moment span, std::size_t most_rows);
  void add(const Record& record) override;
  /// Visits the records that are in the window now, in order, each with its own time.
  void each(const std::function<void(const Record&, Moment)>& visit);
  [[nodiscard]] std::size_t rows() const { return rows_.size(); }
  Table table();

 private:
  struct Row {
    std::size_t offset;
    Moment arrival;
    Moment time;
  };

  void evict();

  Builder builder_;
  Moment span_ = 0;
  std::size_t most_rows_ = 0;
  Bytes records_;
  std::deque<Row> rows_;
  /// The arrival of the last record that left for want of room, while that is within the span.
  std::optional<Moment> crowded_out_;
};

}  // namespace fanhub::table
