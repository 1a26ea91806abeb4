#pragma once

#include <memory>
#include <utility>

#include "os/asio.hpp"

namespace fanhub {

/// A timer for the earliest of the times that it is given. It takes no memory until it is set.
class Alarm {
 public:
  /// Calls `action` at that time, unless the alarm is set for no later, or is destroyed by then.
  template <class Action>
  void set(const Executor& executor, Clock::time_point time, Action action) {
    if (timer_ && timer_->expiry() <= time) return;
    timer_ = std::make_shared<Timer>(executor, time);
    timer_->async_wait([this, weak = std::weak_ptr(timer_),
                        action = std::move(action)](const ErrorCode& /*cancelled*/) {
      if (weak.expired()) return;
      timer_.reset();
      action();
    });
  }

 private:
  std::shared_ptr<Timer> timer_;
};

}  // namespace fanhub
