#include "os/process_tag.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "os/system_calls.hpp"

namespace fanhub {

std::string process_tag() {
  const std::string space = pid_space();
  return space.empty() ? "-" : space + std::to_string(::getpid());
}

bool has_ended(std::string_view tag) {
  const std::string space = pid_space();
  if (space.empty() || !tag.starts_with(space)) return false;
  const pid_t pid = parse_number<pid_t>(tag.substr(space.size())).value_or(0);
  return pid > 0 && has_exited(pid);
}

}  // namespace fanhub
