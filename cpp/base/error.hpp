#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace fanhub {

/// The kinds of failure that callers tell apart. Each has an exception class in Python.
enum class Fault : std::uint8_t {
  invalid_value,
  invalid_type,
  missing_field,
  connection,
  access,
  redis,
  listen,
  closed,
  forked,
  timed_out,
  bus,
  unknown_outcome,
};

/// Every failure that the core expects. The message names the cause and never holds a secret.
class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}

  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace fanhub
