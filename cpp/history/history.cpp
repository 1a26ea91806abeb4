#include "history/history.hpp"

#include <utility>

#include "history/query_reader.hpp"
#include "os/thread.hpp"
#include "table/topic_summary.hpp"

namespace fanhub {
namespace {

using Typing = HistorySession::Typing;

/// Has a new thread deliver what `read(session)` returns, as the reading's last table.
std::shared_ptr<TableChannel> start(const HistorySettings& settings, const Query& query,
                                    Typing typing,
                                    std::function<table::Table(HistorySession&)> read) {
  auto channel = make_fork_safe<TableChannel>();
  start_thread("fanhub-history", [=, settings = settings, query = query, read = std::move(read)] {
    try {
      table::Table last;
      {
        HistorySession session(settings, query, typing, *channel);
        last = read(session);
        session.warn_of_absent();
        session.add_warnings(last);
        session.warn_of_unmet_options(last);
      }
      channel->deliver(std::move(last));
      channel->finish(nullptr);
    } catch (const std::exception&) {
      channel->finish(std::current_exception());
    }
  });
  return channel;
}

Position collect(HistorySession& session, table::Collector& collector) {
  return read_query(session, [&collector](const Record& record) { collector.add(record); });
}

/// It is the one with this index among so many.
void summarize_stream(HistorySession& session, const std::string& key, std::size_t index,
                      std::size_t streams, std::size_t most, table::TopicSummary& summary) {
  const auto visit = [&](std::span<const Entry> entries, const StreamInfo& /*info*/, double share) {
    for (const Entry& entry : entries) {
      session.decode(entry, key, [&](const Record& record) { summary.add(record); });
    }
    session.channel.entries_read += std::ssize(entries);
    session.channel.share_read =
        (static_cast<double>(index) + share) / static_cast<double>(streams);
    return true;
  };
  const StreamInfo info = session.source().read_backwards(key, last_possible_id, most, visit);
  if (!info.exists) {
    session.note_absent(key);
  } else if (info.length == 0) {
    session.warn(key, "empty", "is empty");
  }
}

}  // namespace

table::TableOptions table_options_of(const HubSettings& hub) {
  // Without a topic field, the topic says which stream it is.
  return {.layout = hub.layout, .streams = !hub.streams.only_one() && !hub.keys_are_topics()};
}

std::shared_ptr<TableChannel> read_history(const HistorySettings& settings, const Query& query,
                                           const HistoryShape& shape) {
  const Typing typing = query.where.empty() ? Typing::as_written : Typing::declared;
  return start(settings, query, typing, [shape = shape](HistorySession& session) {
    table::TableOptions options = table_options_of(session.settings.hub);
    options.columns = shape.columns;
    options.in_series = !shape.texts;
    for (const std::string& path : shape.texts.value_or(std::vector<std::string>()))
      options.layout.types.try_emplace(path, Kind::text);
    table::TableBuilder builder(std::move(options), shape.batch_rows.value_or(0));
    read_query(session, [&](const Record& record) {
      if (shape.batch_rows && builder.full()) {
        table::Table batch = builder.take();
        session.add_warnings(batch);
        session.channel.deliver(std::move(batch));
      }
      builder.add(record);
    });
    return builder.take();
  });
}

std::shared_ptr<TableChannel> read_current(const HistorySettings& settings, const Query& query,
                                           std::size_t most_bytes) {
  return start(settings, query, Typing::declared, [most_bytes](HistorySession& session) {
    table::CurrentReadings current(session.settings.hub.layout, most_bytes, session.query.where);
    session.applies_filter = false;
    collect(session, current);
    return current.select({}).table;
  });
}

std::shared_ptr<TableChannel> read_older(const HistorySettings& settings, const Query& query,
                                         std::shared_ptr<table::CurrentReadings> current) {
  return start(settings, query, Typing::declared,
               [current = std::move(current)](HistorySession& session) {
                 read_newest_first(session, [&current](const Record& record) {
                   const std::scoped_lock lock(current->mutex);
                   current->add_older(record);
                 });
                 return table::Table();
               });
}

std::shared_ptr<TableChannel> read_series(const HistorySettings& settings, const Query& query,
                                          table::AggregatorOptions options) {
  return start(settings, query, Typing::declared,
               [options = std::move(options)](HistorySession& session) {
                 table::Aggregator aggregator(session.settings.hub.layout, options);
                 collect(session, aggregator);
                 return aggregator.take();
               });
}

std::shared_ptr<TableChannel> read_into(const HistorySettings& settings, const Query& query,
                                        std::shared_ptr<table::Collector> collector) {
  return start(settings, query, Typing::declared,
               [collector = std::move(collector)](HistorySession& session) {
                 const auto began_ms = static_cast<std::uint64_t>(now() / millisecond);
                 Position end = collect(session, *collector);
                 if (session.settings.hub.streams.prefix) end.taken_ms = began_ms;
                 table::Table table;
                 if (!end.empty()) table.position = position_text(end);
                 return table;
               });
}

std::shared_ptr<TableChannel> read_topics(const HistorySettings& settings, const Query& query,
                                          std::optional<std::string> by) {
  return start(settings, query, Typing::as_written, [by = std::move(by)](HistorySession& session) {
    table::TopicSummary summary(table_options_of(session.settings.hub), by);
    if (session.settings.archive) {
      collect(session, summary);
      return summary.table();
    }
    std::vector<std::string> keys = session.find_streams();
    if (session.query.is_sample) keys.resize(std::min(keys.size(), few_streams));
    for (std::size_t i = 0; i < keys.size(); ++i)
      summarize_stream(session, keys[i], i, keys.size(), session.query.limit, summary);
    return summary.table();
  });
}

std::shared_ptr<TableChannel> read_survey(const HistorySettings& settings,
                                          std::shared_ptr<Survey> survey) {
  return start(settings, {}, Typing::as_written,
               [survey = std::move(survey)](HistorySession& session) {
                 *survey = take_survey(session);
                 return table::Table();
               });
}

}  // namespace fanhub
