#pragma once

#include <string_view>

#include "base/bytes.hpp"
#include "bindings/bindings.hpp"
#include "queue/value.hpp"

namespace fanhub::bindings {

/// Appends a str, an int, bytes or a tuple of them, or throws.
void write_key(Bytes& out, PyObject* key, int depth = 0);
py::object key_to_python(std::string_view key);

/// A queue's value, copied under the queue's lock, where no Python object may be made: that could
/// run the collector, and through it any code.
class ValueCopy {
 public:
  /// A delivery's bytes are not copied, so it must stay in the queue while this is used.
  explicit ValueCopy(const queue::Value& value);
  [[nodiscard]] py::object to_python() const;
  /// Whether the value is still the one that this was taken of.
  [[nodiscard]] bool matches(const queue::Value& value) const;
  /// Makes this independent of the delivery.
  void detach();

 private:
  std::variant<std::monostate, std::int64_t, double, py::object, std::string_view, std::string>
      copy_;
};

}  // namespace fanhub::bindings
