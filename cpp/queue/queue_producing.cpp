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

bool holds(const Value& value, Opaque handle) {
  const auto* const held = std::get_if<Opaque>(&value);
  return held != nullptr && *held == handle;
}

}  // namespace

KeyState* Queue::admit(std::string_view key, bool force) {
  if (!open_ && !force) return nullptr;
  if (KeyState* const key_state = store_.find(key)) return key_state;
  return force || store_.key_count() < options_.max_keys ? &store_.add(key) : nullptr;
}

// What is borrowed is not overwritten: it is written first, and the new value after it.
KeyState* Queue::writable(std::string_view key, bool force) {
  KeyState* const key_state = admit(key, force);
  if (key_state != nullptr && key_state->loan) store_.recall(*key_state, Time::clock::now());
  return key_state;
}

Value Queue::replace(KeyState& key_state, Value value) {
  Value displaced = store_.put(key_state, std::move(value));
  if (key_state.items) supersede(key_state);
  return displaced;
}

void Queue::supersede(KeyState& key_state) {
  const ItemPtr item = key_state.items;
  Value old = store_.supersede(key_state);
  if (std::holds_alternative<std::monostate>(old)) return;
  if (item->failing) retry_policy_.renew(item);
  discard(std::move(old));
}

Queue::Result Queue::put(std::string_view key, Opaque& value, bool force) {
  const Lock held = lock();
  KeyState* const key_state = admit(key, force);
  if (key_state == nullptr) return Result::refused;
  if (key_state->loan && !holds(key_state->open, value))
    store_.recall(*key_state, Time::clock::now());
  if (auto* const old = std::get_if<Opaque>(&key_state->open);
      old != nullptr && !key_state->items) {
    std::swap(*old, value);
    key_state->origin = Origin::put;
  } else {
    discard(replace(*key_state, std::exchange(value, nullptr)));
  }
  return Result::stored;
}

Queue::Result Queue::try_add(std::string_view key, Opaque value, bool force) {
  const Lock held = lock();
  KeyState* const key_state = admit(key, force);
  if (key_state == nullptr) return Result::refused;
  if (key_state->has_open()) return Result::unchanged;
  store_.open(*key_state, value, Origin::other);
  return Result::stored;
}

Queue::Result Queue::increment(std::string_view key, const Value& by, bool force) {
  const Lock held = lock();
  KeyState* const key_state = writable(key, force);
  if (key_state == nullptr) return Result::refused;
  if (key_state->has_open())
    return add_to(key_state->open, by) ? Result::stored : Result::not_a_number;
  store_.open(*key_state, std::int64_t{0}, Origin::sum);
  add_to(key_state->open, by);
  return Result::stored;
}

Queue::Result Queue::replace_if(std::string_view key, const std::function<bool(const Value&)>& make,
                                Opaque value, bool force) {
  const Lock held = lock();
  KeyState* const known = store_.find(key);
  if (known != nullptr && known->loan) store_.recall(*known, Time::clock::now());
  static const Value nothing;
  if (!make(known != nullptr ? known->open : nothing)) return Result::unchanged;
  KeyState* const key_state = admit(key, force);
  if (key_state == nullptr) return Result::refused;
  if (key_state->has_open()) {
    discard(std::exchange(key_state->open, value));
  } else {
    store_.open(*key_state, value, Origin::sum);
  }
  return Result::stored;
}

Queue::Result Queue::lend(std::string_view key, Opaque value,
                          const std::function<void(const Value&)>& show,
                          std::shared_ptr<Loan>& loan, bool force) {
  const Lock held = lock();
  KeyState* const key_state = value != nullptr ? admit(key, force) : store_.find(key);
  if ((!open_ && !force) || (key_state == nullptr && value != nullptr)) return Result::refused;
  const bool found = key_state != nullptr && key_state->has_open();
  if (!found && value == nullptr) return Result::unchanged;
  if (!found) store_.open(*key_state, value, Origin::other);
  if (!key_state->loan) key_state->loan = std::make_shared<Loan>();
  loan = key_state->loan;
  ++loan->borrowers;
  show(key_state->open);
  return found ? Result::unchanged : Result::stored;
}

void Queue::give_back(Loan& loan) {
  Lock held = lock();
  if (--loan.borrowers == 0 && loan.recalled) wake(std::move(held));
}

bool Queue::try_remove(std::string_view key) {
  Lock held = lock();
  KeyState* const key_state = store_.find(key);
  std::vector<Value> values =
      key_state != nullptr ? store_.remove(*key_state) : std::vector<Value>();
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
  } else if (const auto* const handle = std::get_if<Opaque>(&value)) {
    discards_.push_back(*handle);
  }
}

void Queue::clear() {
  const Lock held = lock();
  // A flush must not take the values that leave here for written.
  answer_waiters(true);
  if (const auto batch = trial_.take()) {
    for (const ItemPtr& item : batch->items) item->state = Item::State::waiting;
  }
  for (KeyState* const key_state : store_.key_states()) {
    for (Value& value : store_.remove(*key_state)) {
      if (delivery_in(value) == nullptr) discard(std::move(value));
    }
  }
}

std::vector<Opaque> Queue::take_discards() {
  const Lock held = lock();
  return std::exchange(discards_, {});
}

}  // namespace fanhub::queue
