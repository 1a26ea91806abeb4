#include "bookmark/hashes.hpp"

namespace fanhub::stream {

void read_hash(redis::Connection& connection, const std::string& key,
               std::function<void(const HashFields&)> on_fields,
               std::function<void(const Error&)> on_error) {
  redis::Request request;
  request.commands.add({"HGETALL", key});
  request.on_error = std::move(on_error);
  request.on_replies = [on_fields = std::move(on_fields)](redis::ReplyReader replies) {
    HashFields fields(replies.array() / 2);
    for (auto& [name, value] : fields) {
      name = replies.text();
      value = replies.text();
    }
    on_fields(fields);
  };
  connection.send(std::move(request));
}

void write_hash(redis::Connection& connection, const std::string& key, const HashFields& fields,
                std::function<void()> on_done, std::function<void(const Error&)> on_error) {
  std::vector<std::string_view> words{"HSET", key};
  for (const auto& [name, value] : fields) words.insert(words.end(), {name, value});
  redis::Request request;
  request.commands.add(words, {});
  request.on_error = std::move(on_error);
  request.on_replies = [on_done = std::move(on_done)](redis::ReplyReader replies) {
    replies.integer();
    on_done();
  };
  connection.send(std::move(request));
}

void remove_from_hash(redis::Connection& connection, const std::string& key,
                      const std::vector<std::string>& names,
                      std::function<void(const std::vector<bool>&)> on_done,
                      std::function<void(const Error&)> on_error) {
  redis::Request request;
  for (const std::string& name : names) request.commands.add({"HDEL", key, name});
  request.on_error = std::move(on_error);
  request.on_replies = [count = names.size(),
                        on_done = std::move(on_done)](redis::ReplyReader replies) {
    std::vector<bool> removed;
    while (removed.size() < count) removed.push_back(replies.integer() > 0);
    on_done(removed);
  };
  connection.send(std::move(request));
}

}  // namespace fanhub::stream
