#pragma once

#include <memory>

#include "runtime/runtime.hpp"

namespace fanhub {

/// Another thread's reference to an object that the Engine owns. It keeps neither that nor the
/// runtime's thread alive. Once the object has gone, a call's answer is Fault::closed.
template <class Object>
class Handle {
 public:
  explicit Handle(Runtime& runtime) : runtime_(runtime.share()) {}

  /// `make(engine, promise)` returns the object, and answers now or later.
  template <class Make>
  FuturePtr open(Make make) const {
    return runtime_->begin(
        [slot = slot_, make = std::move(make)](Engine& engine, const Promise& promise) {
          *slot = make(engine, promise);
        });
  }

  /// For `task(engine, object, promise)`, as `Runtime::begin`.
  template <class Task>
  FuturePtr begin(Task task) const {
    return runtime_->begin(
        [slot = slot_, task = std::move(task)](Engine& engine, const Promise& promise) mutable {
          const std::shared_ptr<Object> object = slot->lock();
          if (!object)
            throw Error(Fault::closed, std::string("the ") + Object::noun + " is closed");
          task(engine, object, promise);
        });
  }

  /// For `task(object)`, as `Runtime::ask`.
  template <class Task>
  FuturePtr ask(Task task) const {
    return begin([task = std::move(task)](Engine& /*engine*/, const auto& object,
                                          const Promise& promise) mutable {
      answer_with(promise, task, *object);
    });
  }

  /// A function that has the I/O thread call `method`. The object itself may keep it.
  [[nodiscard]] std::function<void()> caller(void (Object::*method)()) const {
    return [runtime = std::weak_ptr(runtime_), slot = slot_, method] {
      if (const auto alive = runtime.lock()) {
        alive->post([slot, method](Engine& /*engine*/) {
          if (const auto object = slot->lock()) std::invoke(method, *object);
        });
      }
    };
  }

  [[nodiscard]] const Settings& settings() const { return runtime_->settings(); }

 private:
  std::shared_ptr<Runtime> runtime_;
  /// Only the I/O thread reads or writes it.
  std::shared_ptr<std::weak_ptr<Object>> slot_ = std::make_shared<std::weak_ptr<Object>>();
};

}  // namespace fanhub
