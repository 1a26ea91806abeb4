// The half of Queue that its owner and its writer call.
#include <algorithm>
#include <utility>

#include "queue/queue.hpp"

namespace fanhub::queue {

using State = Item::State;

// A source that ends while it has a hold does not call `resume`.
constexpr std::chrono::milliseconds hold_check(50);

Queue::Queue(const Options& options)
    : options_(options),
      store_(std::bind_front(&Queue::on_leave, this)),
      triage_(options.attempts, options.give_up_after) {}

void Queue::wake(Lock held) {
  wake_ = true;
  announce(std::move(held));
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

std::shared_ptr<Outcome> Queue::flush(Time now) {
  auto answer = make_fork_safe<Outcome>();
  Lock held = lock();
  flushes_.push_back({.answer = answer,
                      .number = ++flush_count_,
                      .boundary = store_.stamp(),
                      .left = store_.value_count()});
  answer_waiters(false);
  triggered_ = true;
  fresh_at_ = now;
  triage_.hurry(now);
  wake(std::move(held));
  return answer;
}

std::shared_ptr<Outcome> Queue::room() {
  const Lock held = lock();
  auto answer = room_.lock();
  if (!answer) room_ = answer = make_fork_safe<Outcome>();
  answer_waiters(false);
  return answer;
}

void Queue::on_leave(std::uint64_t stamp, std::uint64_t excused_from) {
  for (Flush& flush : flushes_) {
    if (stamp <= flush.boundary && flush.number > excused_from) --flush.left;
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
  for (const Cell* const cell : store_.cells()) {
    for (const Item* item = cell->items.get(); item != nullptr; item = item->next.get()) {
      show(cell->key, item->value, item->origin);
    }
    if (cell->has_open()) show(cell->key, cell->open, cell->origin);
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
    std::optional<Lot> lot = choose(now);
    if (!lot) break;
    bool suspects = false;
    std::erase_if(lot->items, [&](const ItemPtr& item) {
      item->state = State::flying;
      const Delivery* const delivery = delivery_in(item->value);
      if (delivery == nullptr) return false;
      if (!delivery->current()) {
        store_.remove(*item);
        return true;
      }
      suspects = suspects || delivery->suspicion != Delivery::Suspicion::none;
      return false;
    });
    if (lot->items.empty()) continue;
    if (suspects && !lot->on_trial) {
      trial_.begin(std::move(*lot));
      continue;
    }
    for (const ItemPtr& item : lot->items) show(item->cell->key, item->value, item->origin);
    flying_ = std::move(lot);
    flying_since_ = now;
    return true;
  }

  look_at_ = std::min(periodic ? cycle_at_ : Time::max(), triage_.due().value_or(Time::max()));
  if (now < fresh_at_) look_at_ = std::min(look_at_, fresh_at_);
  answer_waiters(stuck(now));
  return false;
}

// New values and retries take turns, so that neither can hold up the other.
std::optional<Lot> Queue::choose(Time now) {
  if (auto lot = trial_.take()) return lot;
  fresh_first_ = !fresh_first_;
  for (const bool fresh : {fresh_first_, !fresh_first_}) {
    if (!fresh) {
      if (auto lot = triage_.next(now)) return lot;
    } else if (now >= fresh_at_) {
      std::erase_if(untried_, [](const ItemPtr& item) { return item->cell == nullptr; });
      Lot lot{.items = untried_.empty()
                           ? store_.take(boundary_, options_.batch_size, now, now >= force_at_)
                           : std::exchange(untried_, {})};
      Trial::set_apart(lot, untried_);
      if (!lot.items.empty()) return lot;
    }
  }
  return std::nullopt;
}

// Whether all that is left is poison, or borrowed for too long. Also brings `look_at_` forward.
bool Queue::stuck(Time now) {
  bool stuck = !flushes_.empty() && now >= fresh_at_ && triage_.hopeless(flush_count_);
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
    if (late && item.cell != nullptr && item.loan->borrowers > 0 &&
        !std::exchange(recall.reported, true)) {
      keys.push_back(item.cell->key);
    }
  }
  return keys;
}

Lot Queue::land(Time now, std::size_t untried) {
  Lot lot = std::exchange(flying_, std::nullopt).value_or(Lot{});
  trial_.end(lot);
  for (const ItemPtr& item : std::span(lot.items).last(untried)) {
    item->state = State::waiting;
    untried_.push_back(item);
  }
  lot.items.resize(lot.items.size() - untried);
  per_item_ = (now - flying_since_) / std::max<std::ptrdiff_t>(1, std::ssize(lot.items));
  return lot;
}

// Whether there is the time and the room to go on trying an item.
bool Queue::patient(const Item& item) const {
  const bool full = store_.key_count() >= options_.max_keys;
  if (full && triage_.failing() >= options_.max_keys / 2) return false;
  if (const Delivery* const delivery = delivery_in(item.value)) return delivery->may_wait();
  return std::ranges::all_of(flushes_, [](const Flush& flush) { return flush.answer.expired(); });
}

void Queue::fail(const ItemPtr& item, bool alone) {
  item->state = State::failed;
  Delivery* const delivery = alone ? delivery_in(item->value) : nullptr;
  if (delivery != nullptr) delivery->failed();
  if (delivery != nullptr && !delivery->current()) {
    store_.remove(*item);
    return;
  }
  supersede(*item->cell);
  // A newer value that has taken its place is still to be tried.
  if (delivery != nullptr && Triage::aging(*item) && item->failing->count > 0) {
    on_leave(item->stamp, std::exchange(item->failing->excused_from, flush_count_));
  }
}

void Queue::succeeded(Time now, std::span<const std::size_t> failed, std::size_t untried) {
  const Lock held = lock();
  const Lot lot = land(now, untried);
  failures_ += std::ssize(failed);
  written_ += std::ssize(lot.items) - std::ssize(failed);
  ++batches_;
  bool after_success = false;
  for (std::size_t i = 0; i < lot.items.size(); ++i) {
    const bool success = failed.empty() || failed.front() != i;
    if (success) {
      if (!after_success) triage_.succeeded(now);
      discard(store_.remove(*lot.items[i]));
    } else {
      failed = failed.subspan(1);
      triage_.failed({.items = {lot.items[i]}}, now, /*patient=*/true);
      fail(lot.items[i], /*alone=*/true);
    }
    after_success = success;
    if (success) fresh_at_ = now;
  }
  if (fresh_at_ != now) fresh_at_ = now + triage_.delay();
  answer_waiters(false);
}

bool Queue::failed(Time now) {
  const Lock held = lock();
  const Duration per_item = per_item_;
  const bool trial = flying_ && flying_->on_trial;
  Lot lot = land(now);
  // A slow retry of a bad item must not make a member take less work at a time.
  if (lot.failures > 0) per_item_ = per_item;
  ++failures_;
  if (!triage_.failed(lot, now, patient(*lot.items.front()))) {
    flying_ = std::move(lot);
    return true;
  }
  for (const ItemPtr& item : lot.items) fail(item, lot.items.size() == 1);
  // What was set apart from one batch gets one pause in all, as the batch would.
  if (lot.failures == 0 && (!trial || untried_.empty())) fresh_at_ = now + triage_.delay();
  answer_waiters(false);
  return false;
}

bool Queue::sentence(bool reported, const std::string& reason, Time now) {
  const Lock held = lock();
  const ItemPtr item = std::exchange(flying_, std::nullopt).value_or(Lot{}).items.at(0);
  Delivery* const delivery = delivery_in(item->value);
  if (delivery != nullptr) {
    delivery->bury(reason);
    store_.remove(*item);
  } else if (reported) {
    discard(store_.remove(*item));
  } else {
    item->state = State::condemned;
    triage_.condemn(item, now);
    supersede(*item->cell);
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
          .busy_since = flying_ ? std::optional(flying_since_) : std::nullopt};
}

Figures Queue::stats() const {
  const Lock held = lock();
  const auto speed = per_item_.count() > 0 ? std::chrono::seconds(1) / per_item_ : 0;
  return {{"count", static_cast<std::int64_t>(store_.key_count())},
          {"speed", std::int64_t{speed}},
          {"times", batches_},
          {"written", written_},
          {"failures", failures_},
          {"poisoned", poisoned_}};
}

}  // namespace fanhub::queue
