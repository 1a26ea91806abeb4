#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "hub/position.hpp"
#include "hub/selector.hpp"
#include "runtime/reading.hpp"
#include "runtime/settings.hpp"
#include "table/builder.hpp"

namespace fanhub {

/// A range of a hub's streams, and the topics that are wanted from it.
struct Query {
  Selector topics;
  /// Each has a place for every stream. The range is after `since`, and through `until`.
  Start since;
  Start until;
  /// The most records.
  std::size_t limit = 0;
};

table::Shape shape_of(const Settings& settings);

// Each of these reads on a thread and a connection of its own, which end when the reading does.
// The hub's I/O thread has no part in it. The hub must have Redis.

/// The range as it is now, as one table, or as several of at most `batch_rows`.
std::shared_ptr<Reading> read_history(const Settings& settings, const Query& query,
                                      std::optional<std::size_t> batch_rows);
/// A Tally of each stream's last `entries`.
std::shared_ptr<Reading> read_topics(const Settings& settings, Selector topics,
                                     std::optional<std::string> by, std::size_t entries);

}  // namespace fanhub
