#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace fanhub {

/// A copy of someone else's file descriptor, which is closed unless it is released.
class Descriptor {
 public:
  explicit Descriptor(int original) : number_(::fcntl(original, F_DUPFD_CLOEXEC, 0)) {
    if (number_ < 0) throw std::system_error(errno, std::generic_category(), "dup");
  }
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace fanhub
