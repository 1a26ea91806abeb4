#include "redis/hello.hpp"

namespace fanhub::redis {

HelloReply read_hello(ReplyReader reply) {
  HelloReply hello;
  if (const auto error = reply.error()) {
    // A proxy may lack the command.
    for (const std::string_view start : {"ERR unknown", "ERR unsupported", "NOPERM"}) {
      if (error->starts_with(start)) return hello;
    }
    throw refusal(*error);
  }
  for (std::size_t pairs = reply.array() / 2; pairs > 0; --pairs) {
    const std::string_view name = reply.text();
    if (name == "mode") {
      hello.mode = reply.text();
    } else if (name == "role") {
      hello.role = reply.text();
    } else {
      reply.skip();
    }
  }
  return hello;
}

}  // namespace fanhub::redis
