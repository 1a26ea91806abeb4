#include "sync/future.hpp"

namespace fanhub {

void Future::succeed(Value value) {
  Lock held = lock();
  if (!ready()) value_ = std::move(value);
  wake_waiters(std::move(held));
}

void Future::fail(const Error& error) {
  Lock held = lock();
  if (!ready()) error_ = error;
  wake_waiters(std::move(held));
}

const Future::Value& Future::result() const {
  const Lock held = lock();
  if (value_) return *value_;
  if (error_) throw Error(*error_);
  throw std::logic_error("the outcome is not ready");
}

std::optional<Error> Future::error() const {
  const Lock held = lock();
  return error_;
}

Promise promise_of(const std::shared_ptr<Future>& future, std::shared_ptr<Future> cause) {
  return {future.get(), [future, cause = std::move(cause)](Future* /*same*/) {
            if (future->wait({})) return;
            const auto error = cause ? cause->error() : std::nullopt;
            future->fail(error.value_or(Error(Fault::closed, "the hub is closed")));
          }};
}

}  // namespace fanhub
