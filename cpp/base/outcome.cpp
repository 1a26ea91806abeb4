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

Promise promise_of(const std::shared_ptr<Outcome>& outcome) {
  return {outcome.get(), [outcome](Outcome* /*same*/) {
            if (!outcome->wait({})) outcome->fail(Error(Fault::closed, "the hub is closed"));
          }};
}

}  // namespace fanhub
