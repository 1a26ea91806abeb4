#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "redis/replies.hpp"

struct redisReader;

namespace fanhub::redis {

/// Once one command's reply has brought this much, its longer texts are omitted.
inline constexpr std::size_t max_reply_bytes = std::size_t{32} << 20;

/// hiredis's parser, writing into one Replies instead of allocating an object for each value.
class Parser {
 public:
  Parser();
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;

  void feed(std::string_view bytes);
  /// Adds the next reply to `replies()`, or returns false until more is fed. Throws if the bytes
  /// are not Redis's protocol.
  bool next();
  Replies& replies() { return replies_; }

 private:
  struct Callbacks;

  Replies replies_;
  std::size_t kept_bytes_ = 0;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
};

}  // namespace fanhub::redis
