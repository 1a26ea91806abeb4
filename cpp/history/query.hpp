#pragma once

#include <cstddef>
#include <limits>
#include <string_view>

#include "position/position.hpp"
#include "position/selector.hpp"
#include "record/filter.hpp"

namespace fanhub {

inline constexpr EntryId last_possible_id{.ms = std::numeric_limits<std::uint64_t>::max(),
                                          .sequence = std::numeric_limits<std::uint64_t>::max()};

/// The records of one stream that are after one mark, and through another.
struct Range {
  [[nodiscard]] bool contains(RecordId record) const {
    return !since.has_passed(record) && until.has_passed(record);
  }
  /// The last entry that may have any.
  [[nodiscard]] EntryId last_entry() const {
    return until.records > 0 ? until.id.next() : until.id;
  }
  /// Whether it has any of the entries after one id and through another.
  [[nodiscard]] bool overlaps(EntryId after, EntryId through) const {
    return since.id < through && after < last_entry();
  }

  Mark since{.id = {}, .basis = Mark::Basis::oldest};
  Mark until{.id = last_possible_id};
};

/// Which records of a hub's streams are wanted.
struct Query {
  [[nodiscard]] Range range_in(std::string_view key) const {
    const Range whole;
    return {.since = since.in(key).value_or(whole.since),
            .until = until.in(key).value_or(whole.until)};
  }

  Selector topics{};
  Filter where{};
  Start since{};
  Start until{};
  /// The most records, counted from the oldest or from the newest.
  std::size_t limit = std::numeric_limits<std::size_t>::max();
  bool from_newest = false;
  /// A few of the streams are enough.
  bool is_sample = false;
  /// Whoever asks may not read other topics, so no warning may tell of them.
  bool is_confined = false;
};

}  // namespace fanhub
