#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "history/settings.hpp"
#include "history/survey.hpp"
#include "history/table_channel.hpp"
#include "position/position.hpp"
#include "position/selector.hpp"
#include "table/table_builder.hpp"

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

table::TableOptions table_options_of(const HubSettings& hub);

// Each of these reads on a thread and a connection of its own, which end when the reading does.
// The hub's I/O thread has no part in it. The hub must have Redis.

/// The range as it is now, as one table, or as several of at most `batch_rows`.
std::shared_ptr<TableChannel> read_history(const HistorySettings& settings, const Query& query,
                                           std::optional<std::size_t> batch_rows);
/// A TopicSummary of each stream's last `entries`.
std::shared_ptr<TableChannel> read_topics(const HistorySettings& settings, Selector topics,
                                          std::optional<std::string> by, std::size_t entries);
/// Fills the survey, which may be read once the channel has given its table, an empty one.
std::shared_ptr<TableChannel> read_survey(const HistorySettings& settings,
                                          std::shared_ptr<Survey> survey);

}  // namespace fanhub
