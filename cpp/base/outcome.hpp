#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "base/signal.hpp"

namespace fanhub {

using Figures =
    std::map<std::string, std::variant<std::monostate, bool, std::int64_t, std::string>>;

/// The result of work that was handed to the I/O thread. The first answer stands.
class Outcome final : public Signal {
 public:
  using Value = std::variant<std::monostate, bool, std::int64_t, std::string,
                             std::vector<std::string>, Figures>;

  void succeed(Value value = {});
  void fail(const Error& error);
  /// Returns the value or throws the error. Only for an outcome that is ready.
  [[nodiscard]] const Value& result() const;
  /// The error, if it has failed.
  [[nodiscard]] std::optional<Error> error() const;

 private:
  [[nodiscard]] bool ready() const override { return value_ || error_; }

  std::optional<Value> value_;
  std::optional<Error> error_;
};

/// The answering side of an outcome. If every copy goes without an answer, as when the hub closes
/// with work queued, the outcome fails, so nobody waits forever.
using Promise = std::shared_ptr<Outcome>;
/// If `cause` has failed by then, the outcome fails with the same error.
Promise promise_of(const std::shared_ptr<Outcome>& outcome, std::shared_ptr<Outcome> cause = {});

}  // namespace fanhub
