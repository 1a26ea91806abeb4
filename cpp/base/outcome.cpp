#include "base/outcome.hpp"

namespace fanhub {

void Outcome::succeed(Value value) {
  Lock held = lock();
  if (!ready()) value_ = std::move(value);
  announce(std::move(held));
}

void Outcome::fail(const Error& error) {
  Lock held = lock();
  if (!ready()) error_ = error;
  announce(std::move(held));
}

const Outcome::Value& Outcome::result() const {
  const Lock held = lock();
  if (value_) return *value_;
  if (error_) throw Error(*error_);
  throw std::logic_error("the outcome is not ready");
}

std::optional<Error> Outcome::error() const {
  const Lock held = lock();
  return error_;
}

Promise promise_of(const std::shared_ptr<Outcome>& outcome, std::shared_ptr<Outcome> cause) {
  return {outcome.get(), [outcome, cause = std::move(cause)](Outcome* /*same*/) {
            if (outcome->wait({})) return;
            const auto error = cause ? cause->error() : std::nullopt;
            outcome->fail(error.value_or(Error(Fault::closed, "the hub is closed")));
          }};
}

}  // namespace fanhub
