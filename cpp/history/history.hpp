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
  /// The range is after `since`, and through `until`.
  Start since;
  Start until;
  /// The most records.
  std::size_t limit = 0;
  /// A few of the streams are enough.
  bool is_sample = false;
};

table::TableOptions table_options_of(const HubSettings& hub);

// Each of these reads on a thread and a connection of its own, which end when the reading does.
// The hub's I/O thread has no part in it.

/// The range as it is now, as one table, or as several of at most `batch_rows`.
std::shared_ptr<TableChannel> read_history(const HistorySettings& settings, const Query& query,
                                           std::optional<std::size_t> batch_rows);
/// A TopicSummary of each stream's last entries, as many as the query's limit.
std::shared_ptr<TableChannel> read_topics(const HistorySettings& settings, const Query& query,
                                          std::optional<std::string> by);
/// Fills the survey, which may be read once the channel has given its table, an empty one.
std::shared_ptr<TableChannel> read_survey(const HistorySettings& settings,
                                          std::shared_ptr<Survey> survey);

}  // namespace fanhub
