#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "history/query.hpp"
#include "history/settings.hpp"
#include "history/survey.hpp"
#include "history/table_channel.hpp"
#include "table/aggregator.hpp"
#include "table/current_readings.hpp"
#include "table/table_builder.hpp"

namespace fanhub {

table::TableOptions table_options_of(const HubSettings& hub);

// Each of these reads on a thread and a connection of its own, which end when the reading does.
// The hub's I/O thread has no part in it.

struct HistoryShape {
  /// If it is given, there are several tables, of at most so many rows.
  std::optional<std::size_t> batch_rows;
  /// As in TableOptions.
  std::optional<std::vector<std::string>> columns;
  /// If it is given, the tables' user evens out their types, and these fields are to be text from
  /// the first on.
  std::optional<std::vector<std::string>> texts;
};

/// The range as it is now.
std::shared_ptr<TableChannel> read_history(const HistorySettings& settings, const Query& query,
                                           const HistoryShape& shape);
/// The query's CurrentReadings, in at most so much memory.
std::shared_ptr<TableChannel> read_current(const HistorySettings& settings, const Query& query,
                                           std::size_t most_bytes);
/// Gives the past to readings that another thread may use meanwhile. The table has only warnings.
std::shared_ptr<TableChannel> read_older(const HistorySettings& settings, const Query& query,
                                         std::shared_ptr<table::CurrentReadings> current);
std::shared_ptr<TableChannel> read_series(const HistorySettings& settings, const Query& query,
                                          table::AggregatorOptions options);
/// Fills the collector, which may be used once the channel has given its table. That has no rows,
/// and says where the reading ended.
std::shared_ptr<TableChannel> read_into(const HistorySettings& settings, const Query& query,
                                        std::shared_ptr<table::Collector> collector);
/// A TopicSummary of each stream's last entries, as many as the query's limit; or with an archive,
/// of all records.
std::shared_ptr<TableChannel> read_topics(const HistorySettings& settings, const Query& query,
                                          std::optional<std::string> by);
/// Fills the survey, which may be read once the channel has given its table, an empty one.
std::shared_ptr<TableChannel> read_survey(const HistorySettings& settings,
                                          std::shared_ptr<Survey> survey);

}  // namespace fanhub
