#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

namespace fanhub::queue {

/// Something of the caller's, which the queue only stores, and always gives back.
using Opaque = void*;

/// A value whose source keeps its own copy, and wants to hear what becomes of this one.
/// Any thread may call it.
class Delivery {
 public:
  virtual ~Delivery() = default;

  /// False once the source has taken it back, as a pipe does when its lease lapses. It is then
  /// dropped, and must not be written.
  [[nodiscard]] virtual bool valid() const = 0;
  /// It was written, superseded or removed.
  virtual void done() = 0;
  /// It is poison.
  virtual void dead_letter(const std::string& reason) = 0;
  /// It has failed alone, and may stay queued for long.
  virtual void failed() = 0;
  /// False while the source has so many that fail that it has no room for others.
  [[nodiscard]] virtual bool may_wait() const = 0;

  /// The queue writes nothing until every copy of this has gone. Then call `Queue::resume`.
  using Hold = std::shared_ptr<void>;
  /// For a suspect: it is about to be written.
  virtual void begin_trial(bool alone, const Hold& hold) = 0;
  /// The process has survived that.
  virtual void end_trial(const Hold& hold) = 0;

  /// They last as long as the delivery.
  std::string_view bytes;
  /// Whether it may have ended an earlier process, and if so how it is to be tried.
  enum class Suspicion : std::uint8_t { none, among_few, alone } suspicion = Suspicion::none;
};

/// Numbers are sums that the queue keeps itself.
using Value = std::variant<std::monostate, std::int64_t, double, Opaque, std::unique_ptr<Delivery>>;

inline Delivery* delivery_in(const Value& value) {
  const auto* const delivery = std::get_if<std::unique_ptr<Delivery>>(&value);
  return delivery == nullptr ? nullptr : delivery->get();
}

}  // namespace fanhub::queue
