#include "redis/greeting.hpp"

namespace fanhub::redis {

Greeting read_greeting(Walker reply) {
  Greeting greeting;
  if (const auto error = reply.error()) {
    // A proxy may lack the command.
    for (const std::string_view start : {"ERR unknown", "ERR unsupported", "NOPERM"}) {
      if (error->starts_with(start)) return greeting;
    }
    throw refusal(*error);
  }
  for (std::size_t pairs = reply.array() / 2; pairs > 0; --pairs) {
    const std::string_view name = reply.text();
    if (name == "mode") {
      greeting.mode = reply.text();
    } else if (name == "role") {
      greeting.role = reply.text();
    } else {
      reply.skip();
    }
  }
  return greeting;
}

}  // namespace fanhub::redis
