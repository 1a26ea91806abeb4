#include "runtime/drain.hpp"

#include <algorithm>
#include <utility>

#include "stream/groups.hpp"
#include "stream/pages.hpp"
#include "sync/when_all.hpp"

namespace fanhub {
namespace {

/// Requests count what they find unfinished. The answer, after the last, is whether that is
/// nothing.
std::shared_ptr<int> count_unfinished(const Promise& promise) {
  return when_all<int>([promise](int unfinished) { promise->succeed(unfinished == 0); });
}

}  // namespace

void Drain::begin(const Hub& hub, redis::Connection* connection, const Promise& promise) {
  const auto unfinished = count_unfinished(promise);
  ends_.clear();
  for (const auto& [stream, live] : hub.streams().all()) {
    if (connection == nullptr) {
      ends_[stream] = live.cursor.mark.id;
      continue;
    }
    redis::Request request;
    request.commands.add({"XINFO", "STREAM", live.key});
    request.commands.add({"XREVRANGE", live.key, "+", "-", "COUNT", "1"});
    request.on_error = failure_of(promise);
    request.on_replies = [self = shared_from_this(), unfinished, stream, key = live.key,
                          cursor = live.cursor](redis::ReplyReader replies) {
      const StreamInfo info = stream::read_info(replies, key);
      if (replies.array() == 0) return;
      if (contradicts(info, cursor)) ++*unfinished;
      replies.array();
      self->ends_[stream] = EntryId::parse(replies.text()).value_or(EntryId{});
    };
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
  const auto unfinished = count_unfinished(promise);
  for (const auto& [stream, end] : left) {
    // In this order, an entry that is delivered in between cannot be overlooked.
    const std::string& key = hub.streams().at(stream).key;
    redis::Request request;
    request.commands.add({"XINFO", "GROUPS", key});
    request.commands.add({"XPENDING", key, group, "-", end.text(), "1"});
    request.on_error = failure_of(promise);
    request.on_replies = [self = shared_from_this(), unfinished, group, stream,
                          end](redis::ReplyReader replies) {
      const auto place = stream::find_group(replies, group);
      if (place && place->id >= end && replies.array() == 0) {
        self->unacknowledged_.at(group).erase(stream);
      } else {
        ++*unfinished;
      }
    };
    connection.send(std::move(request));
  }
}

}  // namespace fanhub
