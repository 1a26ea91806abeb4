#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

namespace fanhub::queue {

/// Something of the caller's, which the queue only stores, and always gives back.
using Handle = void*;

/// A value whose source keeps its own copy, and wants to hear what becomes of this one.
/// Any thread may call it.
class Delivery {
 public:
  virtual ~Delivery() = default;

  /// False once the source has taken it back. It is then dropped, and must not be written.
  [[nodiscard]] virtual bool current() const = 0;
  /// It was written, superseded or removed.
  virtual void done() = 0;
  /// It is poison.
  virtual void bury(const std::string& reason) = 0;

  /// They last as long as the delivery.
  std::string_view bytes;
};

/// Numbers are sums that the queue keeps itself.
using Value = std::variant<std::monostate, std::int64_t, double, Handle, std::unique_ptr<Delivery>>;

inline Delivery* delivery_in(const Value& value) {
  const auto* const delivery = std::get_if<std::unique_ptr<Delivery>>(&value);
  return delivery == nullptr ? nullptr : delivery->get();
}

}  // namespace fanhub::queue
