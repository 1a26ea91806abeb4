#include "history/table_channel.hpp"

#include <utility>

namespace fanhub {

std::optional<table::Table> TableChannel::take() {
  const Lock held = lock();
  if (!table_ && failure_) std::rethrow_exception(failure_);
  room_.notify_one();
  return std::exchange(table_, std::nullopt);
}

void TableChannel::cancel() {
  const Lock held = lock();
  cancelled_ = true;
  table_.reset();
  room_.notify_one();
}

void TableChannel::deliver(table::Table table) {
  Lock held = lock();
  room_.wait(held, [this] { return !table_ || cancelled_; });
  if (cancelled_) return;
  table_ = std::move(table);
  wake_waiters(std::move(held));
}

void TableChannel::finish(std::exception_ptr failure) {
  Lock held = lock();
  finished_ = true;
  failure_ = std::move(failure);
  wake_waiters(std::move(held));
}

}  // namespace fanhub
