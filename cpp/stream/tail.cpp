#include "stream/tail.hpp"

#include <utility>

#include "stream/pace.hpp"
#include "stream/pages.hpp"

namespace fanhub::stream {
namespace {

void read_on(redis::Connection& connection, Tail tail, PageSize size) {
  if (!tail.from || tail.limit == 0) {
    tail.on_done();
    return;
  }
  redis::Request request;
  request.commands.add({"XREVRANGE", tail.key, tail.from.text(), "-", "COUNT",
                        std::to_string(std::min(size.count(), tail.limit))});
  request.on_error = tail.on_error;
  request.on_replies = [&connection, tail = std::move(tail), size](redis::Walker replies) mutable {
    std::vector<Entry> entries;
    read_entries(replies, entries);
    const bool more = !entries.empty() && tail.on_entries(entries);
    size.observe(entries, false);
    tail.from = more ? entries.back().id().previous() : EntryId{};
    tail.limit -= entries.size();
    read_on(connection, std::move(tail), size);
  };
  connection.send(std::move(request));
}

}  // namespace

void read_tail(redis::Connection& connection, Tail tail) {
  read_on(connection, std::move(tail), {});
}

}  // namespace fanhub::stream
