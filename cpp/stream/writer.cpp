#include "stream/writer.hpp"

#include <array>
#include <utility>

#include "redis/connection.hpp"

namespace fanhub::stream {

void add_entry(redis::Commands& commands, std::string_view key, const Entry& entry,
               std::optional<std::int64_t> maxlen, std::optional<std::uint64_t> ms) {
  const std::string id = ms ? std::to_string(*ms) + "-*" : "*";
  if (maxlen) {
    const std::string length = std::to_string(*maxlen);
    commands.add(std::array<std::string_view, 6>{"XADD", key, "MAXLEN", "~", length, id},
                 entry.words);
  } else {
    commands.add(std::array<std::string_view, 3>{"XADD", key, id}, entry.words);
  }
}

void write_entries(redis::Connection& connection, redis::Commands commands,
                   const Promise& promise) {
  const std::size_t count = commands.count();
  const auto on_replies = [promise, count](redis::ReplyReader replies) {
    std::vector<std::string> ids;
    ids.reserve(count);
    std::optional<Error> refusal;
    std::size_t first_refused = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const auto error = replies.error();
      if (!error) {
        ids.emplace_back(replies.text());
      } else if (!refusal) {
        refusal = redis::refusal(*error);
        first_refused = i;
      }
    }
    if (!refusal) {
      promise->succeed(std::move(ids));
    } else if (count == 1) {
      promise->fail(*refusal);
    } else {
      promise->fail(Error(refusal->fault(),
                          std::to_string(ids.size()) + " of " + std::to_string(count) +
                              " records were written; record " + std::to_string(first_refused) +
                              " was the first refused. " + refusal->what()));
    }
  };
  const auto on_error = [promise](const Error& error) {
    const bool sent = dynamic_cast<const redis::Unanswered*>(&error) != nullptr;
    promise->fail(Error(error.fault(),
                        error.what() + std::string(sent ? "; some or all of the records may have "
                                                          "been written"
                                                        : "; nothing was written")));
  };
  connection.send({.commands = std::move(commands),
                   .on_replies = on_replies,
                   .on_error = on_error,
                   .ordered = true});
}

}  // namespace fanhub::stream
