#include "runtime/reading.hpp"

#include <utility>

namespace fanhub {

std::optional<table::Table> Reading::take() {
  const Lock held = lock();
  if (!table_ && failure_) std::rethrow_exception(failure_);
  room_.notify_one();
  return std::exchange(table_, std::nullopt);
}

void Reading::cancel() {
  const Lock held = lock();
  cancelled_ = true;
  table_.reset();
  room_.notify_one();
}

void Reading::deliver(table::Table table) {
  Lock held = lock();
  room_.wait(held, [this] { return !table_ || cancelled_; });
  if (cancelled_) return;
  table_ = std::move(table);
  announce(std::move(held));
}

void Reading::finish(std::exception_ptr failure) {
  Lock held = lock();
  finished_ = true;
  failure_ = std::move(failure);
  announce(std::move(held));
}

}  // namespace fanhub
