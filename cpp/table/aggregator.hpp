#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text_map.hpp"
#include "record/readings.hpp"
#include "table/collector.hpp"
#include "table/time_column.hpp"

namespace fanhub::table {

enum class Aggregate : std::uint8_t { mean, min, max, sum, count, first, last };

struct AggregatorOptions {
  /// The length of a bucket. They are counted from 1970.
  Timestamp every = second;
  Aggregate aggregate = Aggregate::mean;
  /// The readings to take. If there are none, all that have numbers.
  std::vector<std::string> names;
  std::size_t most_cells = 0;
};

/// Makes the table of `series`: a row for each topic and bucket of time, and a column for each
/// reading. It keeps one cell for each of those, however many records there are.
class Aggregator final : public Collector {
 public:
  Aggregator(const Layout& layout, AggregatorOptions options);

  /// Throws if the table would pass its limits.
  void add(const Record& record) override;
  /// Sorted by topic and time.
  Table take();

 private:
  struct Cell {
    double value = 0;
    /// What rounding has taken from a sum.
    double remainder = 0;
    /// How many values it has had; or for `first` and `last`, the time of the one that it holds.
    std::int64_t tally = 0;
  };
  struct ReadingCells {
    std::string name;
    Buffer<Cell> cells{};
  };
  struct TopicRows {
    boost::unordered_flat_map<Timestamp, std::size_t> by_bucket;
    /// The bucket that was used last, and its row.
    std::optional<Timestamp> bucket;
    std::size_t row = 0;
  };

  /// Null for a reading that is not taken.
  ReadingCells* column_of(const Reading& reading);
  std::size_t row_of(std::string_view topic, Timestamp time);
  void put(Cell& cell, double value, Timestamp time) const;
  void require_room() const;
  [[nodiscard]] std::shared_ptr<Array> array_of(ReadingCells& column,
                                                const std::vector<std::size_t>& order) const;
  [[nodiscard]] std::string describe_empty(const std::string& name) const;

  AggregatorOptions options_;
  Cell blank_;
  Readings readings_;
  TimeColumn time_;
  TextMap<TopicRows> topics_;
  std::size_t rows_ = 0;
  std::vector<ReadingCells> columns_;
  TextMap<std::size_t> by_name_;
  /// Some of the readings that have numbers and were not asked for.
  std::set<std::string, std::less<>> others_;
};

}  // namespace fanhub::table
