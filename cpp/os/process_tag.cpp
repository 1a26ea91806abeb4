#include "os/process_tag.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/text.hpp"

namespace fanhub {
namespace {

/// Empty if the file cannot be read.
std::string first_line(const std::string& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 128> bytes{};
  const ssize_t size = ::read(file, bytes.data(), bytes.size());
  ::close(file);
  std::string_view text(bytes.data(), size > 0 ? static_cast<std::size_t>(size) : 0);
  return std::string(take_until(text, '\n'));
}

/// What the tags of the processes that this one can see start with. Empty if that is not known.
std::string tag_prefix() {
  const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  struct stat space{};
  if (boot.empty() || ::stat("/proc/self/ns/pid", &space) != 0) return {};
  return boot + '/' + std::to_string(space.st_ino) + '/';
}

}  // namespace

std::string process_tag() {
  const std::string prefix = tag_prefix();
  return prefix.empty() ? "-" : prefix + std::to_string(::getpid());
}

bool has_ended(std::string_view tag) {
  const std::string prefix = tag_prefix();
  if (prefix.empty() || !tag.starts_with(prefix)) return false;
  const pid_t pid = parse_number<pid_t>(tag.substr(prefix.size())).value_or(0);
  if (pid <= 0) return false;
  if (::getpgid(pid) < 0) return errno == ESRCH;
  // A process that its parent has not waited for keeps its pid.
  const std::string status = first_line("/proc/" + std::to_string(pid) + "/stat");
  const std::size_t name_end = status.rfind(')');
  return name_end != std::string::npos && status.compare(name_end, 3, ") Z") == 0;
}

}  // namespace fanhub
