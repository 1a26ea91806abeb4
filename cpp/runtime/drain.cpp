#include "runtime/drain.hpp"

#include <algorithm>
#include <utility>

#include "stream/groups.hpp"

namespace fanhub {
namespace {

/// Requests hold the result. When the last has let go, the promise is kept with `answer()`, unless
/// one of them has failed it.
template <class Answer>
Promise after_all(const Promise& promise, const Answer& answer) {
  return {promise.get(), [promise, answer](Future* /*same*/) { promise->succeed(answer()); }};
}

redis::Request request_for(const Promise& promise,
                           std::function<void(redis::ReplyReader)> on_replies) {
  return {.commands = {},
          .on_replies = std::move(on_replies),
          .on_error = [promise](const Error& error) { promise->fail(error); }};
}

}  // namespace

void Drain::begin(const Hub& hub, redis::Connection* connection, const Promise& promise) {
  const Promise all = after_all(promise, [] { return Future::Value(); });
  for (const auto& [stream, live] : hub.streams().all()) {
    if (connection == nullptr) {
      ends_[stream] = live.cursor.mark.id;
      continue;
    }
    auto request = request_for(all, [self = shared_from_this(), stream](redis::ReplyReader reply) {
      if (reply.array() == 0) return;
      reply.array();
      self->ends_[stream] = EntryId::parse(reply.text()).value_or(EntryId{});
    });
    request.commands.add({"XREVRANGE", live.key, "+", "-", "COUNT", "1"});
    connection->send(std::move(request));
  }
}

bool Drain::is_finished_by(Hub& hub, const Mailbox& mailbox) const {
  const auto is_level = [this](const auto& scanned) {
    const auto end = ends_.find(scanned.first);
    return end == ends_.end() || scanned.second.id >= end->second;
  };
  return !hub.awaits_snapshot(mailbox) && std::ranges::all_of(hub.position(mailbox), is_level) &&
         mailbox.is_idle();
}

void Drain::check_group(const Hub& hub, redis::Connection& connection, const std::string& group,
                        const Promise& promise) {
  Ends& left = unacknowledged_.try_emplace(group, ends_).first->second;
  std::erase_if(left, [&](const auto& end) { return hub.streams().find(end.first) == nullptr; });
  const Promise all =
      after_all(promise, [self = shared_from_this(), &left] { return left.empty(); });
  for (const auto& [stream, end] : left) {
    auto request = request_for(all, [&left, group, stream, end](redis::ReplyReader replies) {
      const auto place = stream::find_group(replies, group);
      if (place && place->id >= end && replies.array() == 0) left.erase(stream);
    });
    // In this order, an entry that is delivered in between cannot be overlooked.
    const std::string& key = hub.streams().at(stream).key;
    request.commands.add({"XINFO", "GROUPS", key});
    request.commands.add({"XPENDING", key, group, "-", end.text(), "1"});
    connection.send(std::move(request));
  }
}

}  // namespace fanhub
