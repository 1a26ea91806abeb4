#pragma once

#include <string_view>

#include "redis/replies.hpp"

namespace fanhub::redis {

/// What a server says of itself. It borrows its text from the replies.
struct HelloReply {
  std::string_view mode = "standalone";
  std::string_view role = "master";
};

/// Reads the reply to HELLO, which needs no permission from Redis 6.2 on.
HelloReply read_hello(ReplyReader reply);

}  // namespace fanhub::redis
