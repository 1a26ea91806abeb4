#pragma once

#include <string>
#include <string_view>

namespace fanhub {

/// Names this process to others: the machine's boot id, the pid namespace and the pid, with
/// slashes between. It is "-" if the system does not tell.
std::string process_tag();
/// Whether the tag's process is known to have ended. Only one in this pid namespace can be.
bool has_ended(std::string_view tag);

}  // namespace fanhub
