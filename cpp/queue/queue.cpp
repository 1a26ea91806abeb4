#include "queue/queue.hpp"

#include <algorithm>
#include <utility>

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

bool holds(const Value& value, Opaque opaque) {
  const auto* const held = std::get_if<Opaque>(&value);
  return held != nullptr && *held == opaque;
}

}  // namespace

using State = Item::State;

// A source that ends while it has a hold does not call `resume`.
constexpr std::chrono::milliseconds hold_check(50);

Queue::Queue(const Options& options)
    : options_(options),
      store_(std::bind_front(&Queue::on_leave, this)),
      retry_policy_(options.attempts, options.give_up_after) {}

void Queue::wake(Lock held) {
  wake_ = true;
  wake_waiters(std::move(held));
}

void Queue::open(Time now) {
  const Lock held = lock();
  open_ = true;
  cycle_at_ = now + options_.period;
}

void Queue::seal(Time force_at) {
  Lock held = lock();
  open_ = false;
  force_at_ = force_at;
  answer_waiters(false);
  wake(std::move(held));
}

void Queue::trigger() {
  Lock held = lock();
  triggered_ = true;
  wake(std::move(held));
}

std::shared_ptr<Future> Queue::flush(Time now) {
  auto answer = make_fork_safe<Future>();
  Lock held = lock();
  flushes_.push_back({.answer = answer,
                      .number = ++flush_count_,
                      .boundary = store_.stamp(),
                      .left = store_.value_count()});
  answer_waiters(false);
  triggered_ = true;
  fresh_at_ = now;
  retry_policy_.hurry(now);
  wake(std::move(held));
  return answer;
}

std::shared_ptr<Future> Queue::room() {
  const Lock held = lock();
  auto answer = room_.lock();
  if (!answer) room_ = answer = make_fork_safe<Future>();
  answer_waiters(false);
  return answer;
}

void Queue::on_leave(std::uint64_t stamp, std::uint64_t skipped_by_flush) {
  for (Flush& flush : flushes_) {
    if (stamp <= flush.boundary && flush.number > skipped_by_flush) --flush.left;
  }
}

void Queue::answer_waiters(bool stuck) {
  std::erase_if(flushes_, [stuck](const Flush& flush) {
    const auto answer = flush.answer.lock();
    if (answer && flush.left > 0 && !stuck) return false;
    if (answer) answer->succeed(flush.left == 0);
    return true;
  });
  if (open_ && store_.key_count() >= options_.max_keys) return;
  if (const auto answer = std::exchange(room_, {}).lock()) answer->succeed();
}

void Queue::for_each(const Show& show) const {
  const Lock held = lock();
  for (const KeyState* const key_state : store_.key_states()) {
    for (const Item* item = key_state->items.get(); item != nullptr; item = item->next.get()) {
      show(key_state->key, item->value, item->origin);
    }
    if (key_state->has_open()) show(key_state->key, key_state->open, key_state->origin);
  }
}

bool Queue::next(Time now, const Show& show) {
  const Lock held = lock();
  wake_ = false;
  const bool periodic = options_.period > Duration::zero();
  if (std::exchange(triggered_, false) || now >= cycle_at_) boundary_ = store_.stamp();
  if (now >= cycle_at_ && periodic) {
    cycle_at_ = now + options_.period;
    // However long the back-off has grown for other keys, new ones get a try each period.
    fresh_at_ = now;
  }

  for (;;) {
    if (trial_.recording()) {
      look_at_ = now + hold_check;
      return false;
    }
    std::optional<Batch> batch = choose(now);
    if (!batch) break;
    bool suspects = false;
    std::erase_if(batch->items, [&](const ItemPtr& item) {
      item->state = State::writing;
      const Delivery* const delivery = delivery_in(item->value);
      if (delivery == nullptr) return false;
      if (!delivery->valid()) {
        store_.remove(*item);
        return true;
      }
      suspects = suspects || delivery->suspicion != Delivery::Suspicion::none;
      return false;
    });
    if (batch->items.empty()) continue;
    if (suspects && !batch->on_trial) {
      trial_.begin(std::move(*batch));
      continue;
    }
    for (const ItemPtr& item : batch->items) show(item->key_state->key, item->value, item->origin);
    writing_ = std::move(batch);
    writing_since_ = now;
    return true;
  }

  look_at_ =
      std::min(periodic ? cycle_at_ : Time::max(), retry_policy_.due().value_or(Time::max()));
  if (now < fresh_at_) look_at_ = std::min(look_at_, fresh_at_);
  answer_waiters(stuck(now));
  return false;
}

// New values and retries take turns, so that neither can hold up the other.
std::optional<Batch> Queue::choose(Time now) {
  if (auto batch = trial_.take()) return batch;
  fresh_first_ = !fresh_first_;
  for (const bool fresh : {fresh_first_, !fresh_first_}) {
    if (!fresh) {
      if (auto batch = retry_policy_.next(now)) return batch;
    } else if (now >= fresh_at_) {
      std::erase_if(untried_, [](const ItemPtr& item) { return item->key_state == nullptr; });
      Batch batch{.items = untried_.empty()
                               ? store_.take(boundary_, options_.batch_size, now, now >= force_at_)
                               : std::exchange(untried_, {})};
      Trial::set_apart(batch, untried_);
      if (!batch.items.empty()) return batch;
    }
  }
  return std::nullopt;
}

// Whether all that is left is poison, or borrowed for too long. Also brings `look_at_` forward.
bool Queue::stuck(Time now) {
  bool stuck =
      !flushes_.empty() && now >= fresh_at_ && retry_policy_.only_poison_left(flush_count_);
  const bool closing = force_at_ != Time::max();
  for (const Store::Recall& recall : store_.recalls()) {
    const Time overdue_at = recall.since + options_.wait_for_busy;
    const Time limit = closing ? force_at_ : overdue_at;
    if (now < overdue_at) look_at_ = std::min(look_at_, overdue_at);
    if (now >= limit) continue;
    stuck = false;
    look_at_ = std::min(look_at_, limit);
  }
  return stuck;
}

Time Queue::due() const {
  const Lock held = lock();
  return look_at_;
}

std::vector<std::string> Queue::take_overdue(Time now) {
  const Lock held = lock();
  std::vector<std::string> keys;
  for (Store::Recall& recall : store_.recalls()) {
    const Item& item = *recall.item;
    const bool late = now >= std::min(recall.since + options_.wait_for_busy, force_at_);
    if (late && item.key_state != nullptr && item.loan->borrowers > 0 &&
        !std::exchange(recall.reported, true)) {
      keys.push_back(item.key_state->key);
    }
  }
  return keys;
}

Batch Queue::end_batch(Time now, std::size_t untried) {
  Batch batch = std::exchange(writing_, std::nullopt).value_or(Batch{});
  trial_.end(batch);
  for (const ItemPtr& item : std::span(batch.items).last(untried)) {
    item->state = State::waiting;
    untried_.push_back(item);
  }
  batch.items.resize(batch.items.size() - untried);
  per_item_ = (now - writing_since_) / std::max<std::ptrdiff_t>(1, std::ssize(batch.items));
  return batch;
}

// Whether there is the time and the room to go on trying an item.
bool Queue::patient(const Item& item) const {
  const bool full = store_.key_count() >= options_.max_keys;
  if (full && retry_policy_.failing() >= options_.max_keys / 2) return false;
  if (const Delivery* const delivery = delivery_in(item.value)) return delivery->may_wait();
  return std::ranges::all_of(flushes_, [](const Flush& flush) { return flush.answer.expired(); });
}

void Queue::fail(const ItemPtr& item, bool alone) {
  item->state = State::failed;
  Delivery* const delivery = alone ? delivery_in(item->value) : nullptr;
  if (delivery != nullptr) delivery->failed();
  if (delivery != nullptr && !delivery->valid()) {
    store_.remove(*item);
    return;
  }
  supersede(*item->key_state);
  // A newer value that has taken its place is still to be tried.
  if (delivery != nullptr && RetryPolicy::aging(*item) && item->failing->count > 0) {
    on_leave(item->stamp, std::exchange(item->failing->skipped_by_flush, flush_count_));
  }
}

void Queue::succeeded(Time now, std::span<const std::size_t> failed, std::size_t untried) {
  const Lock held = lock();
  const Batch batch = end_batch(now, untried);
  failures_ += std::ssize(failed);
  written_ += std::ssize(batch.items) - std::ssize(failed);
  ++batches_;
  bool after_success = false;
  for (std::size_t i = 0; i < batch.items.size(); ++i) {
    const bool success = failed.empty() || failed.front() != i;
    if (success) {
      if (!after_success) retry_policy_.succeeded(now);
      discard(store_.remove(*batch.items[i]));
    } else {
      failed = failed.subspan(1);
      retry_policy_.failed({.items = {batch.items[i]}}, now, /*patient=*/true);
      fail(batch.items[i], /*alone=*/true);
    }
    after_success = success;
    if (success) fresh_at_ = now;
  }
  if (fresh_at_ != now) fresh_at_ = now + retry_policy_.delay();
  answer_waiters(false);
}

bool Queue::failed(Time now) {
  const Lock held = lock();
  const Duration per_item = per_item_;
  const bool trial = writing_ && writing_->on_trial;
  Batch batch = end_batch(now);
  // A slow retry of a bad item must not make a consumer take less work at a time.
  if (batch.failures > 0) per_item_ = per_item;
  ++failures_;
  if (!retry_policy_.failed(batch, now, patient(*batch.items.front()))) {
    writing_ = std::move(batch);
    return true;
  }
  for (const ItemPtr& item : batch.items) fail(item, batch.items.size() == 1);
  // What was set apart from one batch gets one pause in all, as the batch would.
  if (batch.failures == 0 && (!trial || untried_.empty())) fresh_at_ = now + retry_policy_.delay();
  answer_waiters(false);
  return false;
}

bool Queue::resolve_poison(bool reported, const std::string& reason, Time now) {
  const Lock held = lock();
  const ItemPtr item = std::exchange(writing_, std::nullopt).value_or(Batch{}).items.at(0);
  Delivery* const delivery = delivery_in(item->value);
  if (delivery != nullptr) {
    delivery->dead_letter(reason);
    store_.remove(*item);
  } else if (reported) {
    discard(store_.remove(*item));
  } else {
    item->state = State::poisoned;
    retry_policy_.keep_poison(item, now);
    supersede(*item->key_state);
  }
  const bool left = reported || delivery != nullptr;
  poisoned_ += left ? 1 : 0;
  answer_waiters(false);
  return left;
}

Queue::Load Queue::load() const {
  const Lock held = lock();
  return {.open = open_,
          .full = store_.key_count() >= options_.max_keys,
          .keys = store_.key_count(),
          .untried = store_.open_count() + untried_.size(),
          .per_item = per_item_,
          .busy_since = writing_ ? std::optional(writing_since_) : std::nullopt};
}

Stats Queue::stats() const {
  const Lock held = lock();
  const auto speed = per_item_.count() > 0 ? std::chrono::seconds(1) / per_item_ : 0;
  return {{"count", static_cast<std::int64_t>(store_.key_count())},
          {"speed", std::int64_t{speed}},
          {"times", batches_},
          {"written", written_},
          {"failures", failures_},
          {"poisoned", poisoned_}};
}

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
  } else if (const auto* const opaque = std::get_if<Opaque>(&value)) {
    discards_.push_back(*opaque);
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
