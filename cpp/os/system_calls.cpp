#include "os/system_calls.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

#include <cerrno>
#include <system_error>

#include "base/text.hpp"

namespace fanhub {

// FANHUB_PLAIN_POSIX lets Linux run the tests with the calls that macOS has.
#if defined(__APPLE__) || defined(FANHUB_PLAIN_POSIX)

namespace {

int with_flags(int descriptor) {
  if (descriptor >= 0) {
    ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    ::fcntl(descriptor, F_SETFL, O_NONBLOCK);
  }
  return descriptor;
}

int make_pipe(std::array<int, 2>& ends) {
  if (::pipe(ends.data()) != 0) return -1;
  for (const int end : ends) with_flags(end);
  return 0;
}

}  // namespace

int open_stream_socket(int family) { return with_flags(::socket(family, SOCK_STREAM, 0)); }
int accept_socket(int listener) { return with_flags(::accept(listener, nullptr, nullptr)); }

#else

namespace {

// These leave no moment in which another thread could start a program.
constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;
int make_pipe(std::array<int, 2>& ends) { return ::pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK); }

}  // namespace

int open_stream_socket(int family) { return ::socket(family, SOCK_STREAM | socket_flags, 0); }
int accept_socket(int listener) { return ::accept4(listener, nullptr, nullptr, socket_flags); }

#endif

std::array<int, 2> open_pipe() {
  std::array<int, 2> ends{};
  if (make_pipe(ends) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  return ends;
}

void disable_nagle(int socket) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void limit_unsent(int socket, int bytes) {
  ::setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

#ifdef __APPLE__

void name_this_thread(const char* name) { ::pthread_setname_np(name); }

std::string pid_space() {
  std::array<char, 64> boot{};
  std::size_t size = boot.size() - 1;
  if (::sysctlbyname("kern.bootsessionuuid", boot.data(), &size, nullptr, 0) != 0) return {};
  return std::string(boot.data()) + "/0/";
}

bool has_exited(int pid) { return ::getpgid(pid) < 0 && errno == ESRCH; }

#else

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

}  // namespace

void name_this_thread(const char* name) { ::pthread_setname_np(::pthread_self(), name); }

std::string pid_space() {
  const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  struct stat space{};
  if (boot.empty() || ::stat("/proc/self/ns/pid", &space) != 0) return {};
  return boot + '/' + std::to_string(space.st_ino) + '/';
}

bool has_exited(int pid) {
  if (::getpgid(pid) < 0) return errno == ESRCH;
  // A process that its parent has not waited for keeps its pid.
  const std::string status = first_line("/proc/" + std::to_string(pid) + "/stat");
  const std::size_t name_end = status.rfind(')');
  return name_end != std::string::npos && status.compare(name_end, 3, ") Z") == 0;
}

#endif

}  // namespace fanhub
