#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.hpp"
#include "sync/signal.hpp"

namespace fanhub {

using Stats = std::map<std::string, std::variant<std::monostate, bool, std::int64_t, std::string>>;

inline void add_count(Stats& stats, const char* name, std::int64_t number) {
  std::get<std::int64_t>(stats.try_emplace(name, std::int64_t{0}).first->second) += number;
}

/// The result of work that was handed to the I/O thread. The first answer stands.
class Future final : public Signal {
 public:
  using Value = std::variant<std::monostate, bool, std::int64_t, std::string,
                             std::vector<std::string>, Stats>;

  void succeed(Value value = {});
  void fail(const Error& error);
  /// Returns the value or throws the error. Only for a future that is ready.
  [[nodiscard]] const Value& result() const;
  /// The error, if it has failed.
  [[nodiscard]] std::optional<Error> error() const;

 private:
  [[nodiscard]] bool ready() const override { return value_ || error_; }

  std::optional<Value> value_;
  std::optional<Error> error_;
};

using FuturePtr = std::shared_ptr<Future>;

/// The answering side of a future. If every copy goes without an answer, as when the hub closes
/// with work queued, the future fails, so nobody waits forever.
using Promise = std::shared_ptr<Future>;
/// If `cause` has failed by then, the future fails with the same error.
Promise promise_of(const std::shared_ptr<Future>& future, std::shared_ptr<Future> cause = {});

/// A callback that fails the promise with the error that it is given.
inline auto failure_of(Promise promise) {
  return [promise = std::move(promise)](const Error& error) { promise->fail(error); };
}

/// Keeps the promise with what the call returns, if anything.
template <class Call, class... Arguments>
void answer_with(const Promise& promise, Call& call, Arguments&... arguments) {
  if constexpr (std::is_void_v<std::invoke_result_t<Call&, Arguments&...>>) {
    std::invoke(call, arguments...);
    promise->succeed();
  } else {
    promise->succeed(std::invoke(call, arguments...));
  }
}

}  // namespace fanhub
