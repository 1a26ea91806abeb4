#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "table/field_check.hpp"
#include "table/table_builder.hpp"

namespace fanhub::table {

/// Counts records by topic and by the value of one field, and keeps the newest of each.
class TopicSummary final : public Collector {
 public:
  TopicSummary(TableOptions options, std::optional<std::string> by);

  /// Records may come in any order. Newest first is the quickest, since each key's is copied once.
  void add(const Record& record) override;
  /// The newest records, with their `count`.
  [[nodiscard]] Table table() const;

 private:
  struct Item {
    std::int64_t count = 0;
    std::size_t fields = 0;
    EntryId id;
    std::string packed;
  };

  TableOptions options_;
  std::optional<std::string> by_;
  FieldCheck check_;
  TextMap<Item> items_;
  /// Those of all the items together.
  std::size_t fields_ = 0;
  Bytes key_;
  Bytes scratch_;
};

}  // namespace fanhub::table
