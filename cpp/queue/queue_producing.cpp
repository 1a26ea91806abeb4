// The half of Queue that producers call.
#include <utility>

#include "queue/queue.hpp"

namespace fanhub::queue {
namespace {

bool add_to(Value& sum, const Value& by) {
  auto* const whole = std::get_if<std::int64_t>(&sum);
  const auto* const whole_by = std::get_if<std::int64_t>(&by);
  if (whole != nullptr && whole_by != nullptr) {
    std::int64_t result = 0;
    if (__builtin_add_overflow(*whole, *whole_by, &result)) return false;
    *whole = result;
    return true;
  }
  if (whole == nullptr && !std::holds_alternative<double>(sum)) return false;
  sum = (whole != nullptr ? static_cast<double>(*whole) : std::get<double>(sum)) +
        (whole_by != nullptr ? static_cast<double>(*whole_by) : std::get<double>(by));
  return true;
}

bool holds(const Value& value, Handle handle) {
  const auto* const held = std::get_if<Handle>(&value);
  return held != nullptr && *held == handle;
}

}  // namespace

Cell* Queue::admit(std::string_view key, bool force) {
  if (!open_ && !force) return nullptr;
  if (Cell* const cell = store_.find(key)) return cell;
  return force || store_.key_count() < options_.max_keys ? &store_.add(key) : nullptr;
}

// What is borrowed is not overwritten: it is written first, and the new value after it.
Cell* Queue::writable(std::string_view key, bool force) {
  Cell* const cell = admit(key, force);
  if (cell != nullptr && cell->loan) store_.recall(*cell, Time::clock::now());
  return cell;
}

Value Queue::replace(Cell& cell, Value value) {
  Value displaced = store_.put(cell, std::move(value));
  if (cell.items) supersede(cell);
  return displaced;
}

void Queue::supersede(Cell& cell) {
  const ItemPtr item = cell.items;
  Value old = store_.supersede(cell);
  if (std::holds_alternative<std::monostate>(old)) return;
  if (item->failing) triage_.renew(item);
  discard(std::move(old));
}

Queue::Result Queue::put(std::string_view key, Handle& value, bool force) {
  const Lock held = lock();
  Cell* const cell = admit(key, force);
  if (cell == nullptr) return Result::refused;
  if (cell->loan && !holds(cell->open, value)) store_.recall(*cell, Time::clock::now());
  if (auto* const old = std::get_if<Handle>(&cell->open); old != nullptr && !cell->items) {
    std::swap(*old, value);
    cell->origin = Origin::put;
  } else {
    discard(replace(*cell, std::exchange(value, nullptr)));
  }
  return Result::stored;
}

Queue::Result Queue::try_add(std::string_view key, Handle value, bool force) {
  const Lock held = lock();
  Cell* const cell = admit(key, force);
  if (cell == nullptr) return Result::refused;
  if (cell->has_open()) return Result::unchanged;
  store_.open(*cell, value, Origin::other);
  return Result::stored;
}

Queue::Result Queue::increment(std::string_view key, const Value& by, bool force) {
  const Lock held = lock();
  Cell* const cell = writable(key, force);
  if (cell == nullptr) return Result::refused;
  if (cell->has_open()) return add_to(cell->open, by) ? Result::stored : Result::not_a_number;
  store_.open(*cell, std::int64_t{0}, Origin::sum);
  add_to(cell->open, by);
  return Result::stored;
}

Queue::Result Queue::replace_if(std::string_view key, const std::function<bool(const Value&)>& make,
                                Handle value, bool force) {
  const Lock held = lock();
  Cell* const known = store_.find(key);
  if (known != nullptr && known->loan) store_.recall(*known, Time::clock::now());
  static const Value nothing;
  if (!make(known != nullptr ? known->open : nothing)) return Result::unchanged;
  Cell* const cell = admit(key, force);
  if (cell == nullptr) return Result::refused;
  if (cell->has_open()) {
    discard(std::exchange(cell->open, value));
  } else {
    store_.open(*cell, value, Origin::sum);
  }
  return Result::stored;
}

Queue::Result Queue::lend(std::string_view key, Handle value,
                          const std::function<void(const Value&)>& show,
                          std::shared_ptr<Loan>& loan, bool force) {
  const Lock held = lock();
  Cell* const cell = value != nullptr ? admit(key, force) : store_.find(key);
  if ((!open_ && !force) || (cell == nullptr && value != nullptr)) return Result::refused;
  const bool found = cell != nullptr && cell->has_open();
  if (!found && value == nullptr) return Result::unchanged;
  if (!found) store_.open(*cell, value, Origin::other);
  if (!cell->loan) cell->loan = std::make_shared<Loan>();
  loan = cell->loan;
  ++loan->borrowers;
  show(cell->open);
  return found ? Result::unchanged : Result::stored;
}

void Queue::give_back(Loan& loan) {
  Lock held = lock();
  if (--loan.borrowers == 0 && loan.recalled) wake(std::move(held));
}

bool Queue::try_remove(std::string_view key) {
  Lock held = lock();
  Cell* const cell = store_.find(key);
  std::vector<Value> values = cell != nullptr ? store_.remove(*cell) : std::vector<Value>();
  for (Value& value : values) discard(std::move(value));
  answer_waiters(false);
  return !values.empty();
}

bool Queue::put_all(std::span<std::pair<std::string, std::unique_ptr<Delivery>>> deliveries) {
  Lock held = lock();
  if (!open_) return false;
  for (auto& [key, delivery] : deliveries) {
    discard(replace(*writable(key, true), std::move(delivery)));
  }
  if (options_.period == Duration::zero()) wake(std::move(held));
  return true;
}

void Queue::resume() { wake(lock()); }

void Queue::discard(Value value) {
  if (Delivery* const delivery = delivery_in(value)) {
    delivery->done();
  } else if (const auto* const handle = std::get_if<Handle>(&value)) {
    discards_.push_back(*handle);
  }
}

void Queue::clear() {
  const Lock held = lock();
  // A flush must not take the values that leave here for written.
  answer_waiters(true);
  if (const auto lot = trial_.take()) {
    for (const ItemPtr& item : lot->items) item->state = Item::State::waiting;
  }
  for (Cell* const cell : store_.cells()) {
    for (Value& value : store_.remove(*cell)) {
      if (delivery_in(value) == nullptr) discard(std::move(value));
    }
  }
}

std::vector<Handle> Queue::take_discards() {
  const Lock held = lock();
  return std::exchange(discards_, {});
}

}  // namespace fanhub::queue
