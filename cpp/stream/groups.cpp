#include "stream/groups.hpp"

#include <utility>
#include <vector>

namespace fanhub::stream {

namespace {

bool lacks_stream(std::string_view error) {
  return error.contains("requires the key to exist") || error.starts_with("WRONGTYPE");
}

}  // namespace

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

void add_group_creation(redis::Commands& commands, const std::string& key, const std::string& group,
                        GroupPlace place, bool make_stream) {
  const std::string id = place.id.text();
  const std::string count = std::to_string(place.count);
  std::vector<std::string_view> words{"XGROUP", "CREATE", key, group, id};
  if (make_stream) words.emplace_back("MKSTREAM");
  if (place.count != unknown_count) words.insert(words.end(), {"ENTRIESREAD", count});
  commands.add(words, {});
}

void write_group(redis::Connection& connection, const std::string& key, const std::string& group,
                 GroupPlace place, GroupWrite how, std::function<void()> on_done,
                 std::function<void(const Error&)> on_error) {
  // Redis 6 has no counts, but there only a missing stream has a known one, of 0.
  if (place.count == 0) place.count = unknown_count;
  redis::Request request;
  add_group_creation(request.commands, key, group, place, how.make_stream);
  if (how.move) {
    const std::string id = place.id.text();
    const std::string count = std::to_string(place.count);
    std::vector<std::string_view> words{"XGROUP", "SETID", key, group, id};
    if (place.count != unknown_count) words.insert(words.end(), {"ENTRIESREAD", count});
    request.commands.add(words, {});
  }
  request.on_error = std::move(on_error);
  request.on_replies = [how, on_done = std::move(on_done)](redis::ReplyReader replies) {
    for (int left = how.move ? 2 : 1; left > 0; --left) {
      const auto error = replies.error();
      if (!error) {
        replies.skip();
      } else if (!error->starts_with("BUSYGROUP") && (how.make_stream || !lacks_stream(*error))) {
        throw redis::refusal(*error);
      }
    }
    on_done();
  };
  connection.send(std::move(request));
}

}  // namespace fanhub::stream
