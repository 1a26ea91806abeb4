#include "stream/groups.hpp"

#include <utility>
#include <vector>

namespace fanhub::stream {

std::optional<GroupPlace> find_group(redis::ReplyReader& replies, std::string_view group) {
  std::optional<GroupPlace> found;
  const auto error = replies.error();
  if (error && !error->starts_with("ERR no such key")) throw redis::refusal(*error);
  for (std::size_t groups = error ? 0 : replies.array(); groups > 0; --groups) {
    GroupPlace place;
    bool ours = false;
    for (std::size_t pairs = replies.array() / 2; pairs > 0; --pairs) {
      const std::string_view name = replies.text();
      if (name == "name") {
        ours = replies.text() == group;
      } else if (name == "last-delivered-id") {
        place.id = EntryId::parse(replies.text()).value_or(EntryId{});
      } else if (name == "entries-read" && replies.at(redis::Replies::Type::integer)) {
        place.count = replies.integer();
      } else {
        replies.skip();
      }
    }
    if (ours) found = place;
  }
  return found;
}

void read_group(redis::Connection& connection, const std::string& key, const std::string& group,
                std::function<void(std::optional<GroupPlace>)> on_place,
                std::function<void(const Error&)> on_error) {
  redis::Request request;
  request.commands.add({"XINFO", "GROUPS", key});
  request.on_error = std::move(on_error);
  request.on_replies = [group, on_place = std::move(on_place)](redis::ReplyReader replies) {
    on_place(find_group(replies, group));
  };
  connection.send(std::move(request));
}

void write_group(redis::Connection& connection, const std::string& key, const std::string& group,
                 GroupPlace place, bool move, std::function<void()> on_done,
                 std::function<void(const Error&)> on_error) {
  const std::string id = place.id.text();
  const std::string count = std::to_string(place.count);
  std::vector<std::string_view> counter;
  // Redis 6 has no such option, but there only a missing stream has a known count, of 0.
  if (place.count > 0) counter = {"ENTRIESREAD", count};

  redis::Request request;
  request.commands.add(
      std::vector<std::string_view>{"XGROUP", "CREATE", key, group, id, "MKSTREAM"}, counter);
  if (move)
    request.commands.add(std::vector<std::string_view>{"XGROUP", "SETID", key, group, id}, counter);
  request.on_error = std::move(on_error);
  request.on_replies = [move, on_done = std::move(on_done)](redis::ReplyReader replies) {
    const auto error = replies.error();
    if (error && !error->starts_with("BUSYGROUP")) throw redis::refusal(*error);
    if (!error) replies.skip();
    if (move) replies.text();
    on_done();
  };
  connection.send(std::move(request));
}

}  // namespace fanhub::stream
