#pragma once

#include <string_view>

#include "redis/replies.hpp"

namespace fanhub::redis {

/// What a server says of itself. It borrows its text from the replies.
struct Greeting {
  std::string_view mode = "standalone";
  std::string_view role = "master";
};

/// Reads the reply to HELLO, which needs no permission from Redis 6.2 on.
Greeting read_greeting(Walker reply);

}  // namespace fanhub::redis
