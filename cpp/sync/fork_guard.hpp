#pragma once

#include <memory>
#include <utility>

namespace fanhub {

/// Remembers the process that made an object. A forked child has the object's memory but not its
/// threads, and its locks may be held forever, so the child must neither use nor destroy it.
class ForkGuard {
 public:
  [[nodiscard]] bool same_process() const { return forks_ == fork_count(); }
  /// Throws Fault::forked in a child.
  void require_same_process() const;

 private:
  static unsigned fork_count();

  unsigned forks_ = fork_count();
};

/// Like make_shared, but a forked child leaks the object.
template <class Object, class... Arguments>
std::shared_ptr<Object> make_fork_safe(Arguments&&... arguments) {
  return {std::make_unique<Object>(std::forward<Arguments>(arguments)...).release(),
          [fork_guard = ForkGuard()](Object* object) {
            if (fork_guard.same_process()) std::default_delete<Object>()(object);
          }};
}

}  // namespace fanhub
