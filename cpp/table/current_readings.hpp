#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "base/text_map.hpp"
#include "record/filter.hpp"
#include "record/readings.hpp"
#include "table/collector.hpp"
#include "table/time_column.hpp"

namespace fanhub::table {

/// The last value of each reading of each topic.
class CurrentReadings final : public Collector {
 public:
  static constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

  /// Past about `most_bytes` it takes no new readings, and its tables warn of that. They have a
  /// reading only if its last record matches the filter.
  CurrentReadings(const Layout& layout, std::size_t most_bytes, Filter where = {})
      : where_(std::move(where)), readings_(layout), time_(*layout.time), most_bytes_(most_bytes) {}

  /// The record is newer than all so far.
  void add(const Record& record) override { put(record, ++version_); }
  /// The record is older than all that `add` gets. Such records may come in any order.
  void add_older(const Record& record) { put(record, 0); }

  struct Selection {
    std::function<bool(std::string_view topic)> wants = [](std::string_view) { return true; };
    /// Only the topics that have changed since this version.
    std::uint64_t after = 0;
    /// Topics are taken whole, in the order of their changes, until there are more rows than this.
    std::size_t most_rows = unlimited;
    /// A longer text is cut short, and ends with an ellipsis.
    std::size_t most_text = unlimited;
  };
  struct Selected {
    /// Sorted by topic and name.
    Table table;
    /// The version from which to go on.
    std::uint64_t through = 0;
    bool has_more = false;
  };
  Selected select(const Selection& selection);

 private:
  struct Last {
    /// These two order records: the version that `add` gave one, or 0; and its id.
    std::pair<std::uint64_t, RecordId> order;
    std::optional<Timestamp> time;
    std::optional<double> quantity;
    std::optional<std::string> text;
    bool is_leaf = false;
    bool matches = true;
    bool is_outdated = false;
  };
  struct Topic {
    TextMap<Last> readings;
    /// The version of its last change.
    std::uint64_t changed = 0;
  };

  void put(const Record& record, std::uint64_t version);
  /// Null if there is no room for another.
  Last* find(Topic& topic, std::string_view name);
  /// Of a leaf and another inside it, such as `fix` = null and `fix.lat`, only the newer holds.
  static void mark_outdated(TextMap<Last>& readings);

  Filter where_;
  Readings readings_;
  TimeColumn time_;
  TextMap<Topic> topics_;
  std::uint64_t version_ = 0;
  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  bool overflowed_ = false;
};

}  // namespace fanhub::table
