#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/text_map.hpp"
#include "record/readings.hpp"
#include "table/collector.hpp"
#include "table/time_column.hpp"

namespace fanhub::table {

/// The last value of each reading of each topic. Records must come in stream order.
class CurrentReadings final : public Collector {
 public:
  explicit CurrentReadings(const Layout& layout) : readings_(layout), time_(*layout.time) {}

  void add(const Record& record) override;
  /// A row for each, in no order.
  Table take();

 private:
  struct Last {
    /// How many records had come through the one that gave it.
    std::uint64_t serial = 0;
    EntryId id;
    std::optional<Timestamp> time;
    std::optional<double> quantity;
    std::optional<std::string> text;
    bool is_leaf = false;
    bool is_outdated = false;
  };

  /// Of a leaf and another inside it, such as `fix` = null and `fix.lat`, only the newer holds.
  static void mark_outdated(TextMap<Last>& readings);

  Readings readings_;
  TimeColumn time_;
  TextMap<TextMap<Last>> by_topic_;
  std::uint64_t serial_ = 0;
};

}  // namespace fanhub::table
