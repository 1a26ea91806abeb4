#include "history/history.hpp"

#include <utility>

#include "history/range_reader.hpp"
#include "os/thread.hpp"
#include "table/topic_summary.hpp"

namespace fanhub {
namespace {

/// Has a new thread deliver what `read(session)` returns, as the reading's last table.
template <class Read>
std::shared_ptr<TableChannel> start(const HistorySettings& settings, Selector topics, Read read) {
  auto channel = make_fork_safe<TableChannel>();
  start_thread("fanhub-history",
               [channel, settings = settings, topics = std::move(topics), read = std::move(read)] {
                 try {
                   table::Table last;
                   {
                     HistorySession session(settings, topics, *channel);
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

/// It is the one with this index among so many.
void summarize_stream(HistorySession& session, const std::string& key, std::size_t index,
                      std::size_t streams, std::size_t most, table::TopicSummary& summary) {
  const auto visit = [&](std::span<const Entry> entries, double share) {
    for (const Entry& entry : entries) {
      session.decode(entry, key, [&](const Record& record) { summary.add(record); });
    }
    session.channel.entries_read += std::ssize(entries);
    session.channel.share_read =
        (static_cast<double>(index) + share) / static_cast<double>(streams);
    return true;
  };
  const StreamInfo info = session.source().read_backwards(key, most, visit);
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
                                           std::optional<std::size_t> batch_rows) {
  return start(settings, query.topics, [query = query, batch_rows](HistorySession& session) {
    table::TableBuilder builder(table_options_of(session.settings.hub), batch_rows.value_or(0));
    const auto on_record = [&](const Record& record) {
      if (batch_rows && builder.full()) {
        table::Table batch = builder.take();
        session.add_warnings(batch);
        session.channel.deliver(std::move(batch));
      }
      builder.add(record);
    };
    RangeReader(session, query, on_record).read();
    return builder.take();
  });
}

std::shared_ptr<TableChannel> read_topics(const HistorySettings& settings, const Query& query,
                                          std::optional<std::string> by) {
  return start(settings, query.topics,
               [query = query, by = std::move(by)](HistorySession& session) {
                 table::TopicSummary summary(table_options_of(session.settings.hub), by);
                 std::vector<std::string> keys = session.find_streams();
                 if (query.is_sample) keys.resize(std::min(keys.size(), few_streams));
                 for (std::size_t i = 0; i < keys.size(); ++i)
                   summarize_stream(session, keys[i], i, keys.size(), query.limit, summary);
                 return summary.table();
               });
}

std::shared_ptr<TableChannel> read_survey(const HistorySettings& settings,
                                          std::shared_ptr<Survey> survey) {
  return start(settings, {}, [survey = std::move(survey)](HistorySession& session) {
    *survey = take_survey(session);
    return table::Table();
  });
}

}  // namespace fanhub
