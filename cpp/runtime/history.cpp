#include "runtime/history.hpp"

#include <utility>

#include "base/thread.hpp"
#include "runtime/range_reader.hpp"
#include "stream/tail.hpp"
#include "table/tally.hpp"

namespace fanhub {
namespace {

/// Has a new thread deliver what `read(excursion)` returns, as the reading's last table.
template <class Read>
std::shared_ptr<Reading> start(const Settings& settings, Selector topics, Read read) {
  auto reading = make_fork_safe<Reading>();
  run_without_signals([reading, settings, topics = std::move(topics), read = std::move(read)] {
    pthread_setname_np(pthread_self(), "fanhub-history");
    try {
      table::Table last;
      {
        Excursion excursion(settings, topics, *reading);
        last = read(excursion);
        excursion.add_doubts(last);
      }
      reading->deliver(std::move(last));
      reading->finish(nullptr);
    } catch (const std::exception&) {
      reading->finish(std::current_exception());
    }
  });
  return reading;
}

void tally_tail(Excursion& excursion, std::size_t stream, std::size_t most, table::Tally& tally) {
  const auto& streams = excursion.settings.hub.streams;
  stream::Tail tail(streams[stream], last_possible_id, most);
  Timer timer(excursion.executor());
  bool empty = true;
  std::function<void()> ask;
  const auto on_replies = [&](redis::Walker replies) {
    if (excursion.ended()) return;
    const std::span<const Entry> entries = tail.read(replies, /*unhurried=*/false);
    excursion.note_answer();
    // Redis prepares the next page while this one is decoded.
    ask();
    empty = empty && entries.empty();
    for (const Entry& entry : entries) {
      if (const auto record = excursion.open(entry, stream)) tally.add(*record);
    }
    excursion.reading.entries_read += std::ssize(entries);
    excursion.reading.share_read =
        (static_cast<double>(stream) + tail.share()) / static_cast<double>(streams.size());
  };
  const auto on_error = [&](const Error& error) {
    tail.fail(error);
    excursion.retry(error, timer, ask);
  };
  ask = [&] {
    if (tail.done()) {
      excursion.end();
      return;
    }
    redis::Request request{.commands = {}, .on_replies = on_replies, .on_error = on_error};
    tail.ask(request.commands, most);
    excursion.connection().send(std::move(request));
  };
  if (tail.done()) return;
  ask();
  excursion.run();
  if (empty) excursion.doubt(stream, "absent", "is absent or empty");
}

}  // namespace

table::Shape shape_of(const Settings& settings) {
  // Without a topic field, the topic says which stream it is.
  return {.types = settings.hub.layout.types,
          .streams = settings.hub.streams.size() > 1 && settings.hub.layout.topic_field};
}

std::shared_ptr<Reading> read_history(const Settings& settings, const Query& query,
                                      std::optional<std::size_t> batch_rows) {
  return start(settings, query.topics, [query, batch_rows](Excursion& excursion) {
    table::Builder builder(shape_of(excursion.settings), batch_rows.value_or(0));
    const auto on_record = [&](const Record& record) {
      if (batch_rows && builder.full()) {
        table::Table batch = builder.take();
        excursion.add_doubts(batch);
        excursion.reading.deliver(std::move(batch));
      }
      builder.add(record);
    };
    RangeReader(excursion, query, on_record).read();
    return builder.take();
  });
}

std::shared_ptr<Reading> read_topics(const Settings& settings, Selector topics,
                                     std::optional<std::string> by, std::size_t entries) {
  return start(settings, std::move(topics), [by = std::move(by), entries](Excursion& excursion) {
    table::Tally tally(shape_of(excursion.settings), by);
    for (std::size_t stream = 0; stream < excursion.settings.hub.streams.size(); ++stream) {
      tally_tail(excursion, stream, entries, tally);
    }
    return tally.table();
  });
}

}  // namespace fanhub
