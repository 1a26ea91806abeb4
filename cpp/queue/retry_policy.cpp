#include "queue/retry_policy.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::queue {
namespace {

using namespace std::chrono_literals;

constexpr int tries_before_split = 2;
// Where bad items are many, the halving meets runs of them that are no outage.
constexpr int longest_bad_run = 32;
constexpr auto longest_back_off = 2000ms;
constexpr Duration longest_pause = 30s;

Duration back_off(int failures) {
  return failures == 0 ? 0ms : std::min(50ms * (1U << std::min(failures - 1, 6)), longest_back_off);
}

}  // namespace

// The two kinds take turns, so that many bad items cannot hold up a batch that has good ones.
std::optional<Batch> RetryPolicy::next(Time now) {
  timed_first_ = !timed_first_;
  for (const bool timed : {timed_first_, !timed_first_}) {
    if (auto batch = timed ? next_timed(now) : next_in_turn(now)) return batch;
  }
  return std::nullopt;
}

std::optional<Batch> RetryPolicy::next_timed(Time now) {
  for (auto* const timed : {&retry_alone_, &poisoned_}) {
    while (!timed->empty() && timed->begin()->first <= now) {
      ItemPtr item = std::move(timed->extract(timed->begin()).mapped());
      if (item->key_state != nullptr) return Batch{.items = {std::move(item)}, .failures = 1};
    }
  }
  return std::nullopt;
}

std::optional<Batch> RetryPolicy::next_in_turn(Time now) {
  for (auto* const batches : {&batches_, &canaries_, &failed_alone_}) {
    while (now >= retry_at_ && !batches->empty()) {
      Batch batch = std::move(batches->front());
      batches->pop_front();
      std::erase_if(batch.items, [](const ItemPtr& item) { return item->key_state == nullptr; });
      if (!batch.items.empty()) return batch;
    }
  }
  return std::nullopt;
}

std::optional<Time> RetryPolicy::due() const {
  std::optional<Time> due;
  if (!batches_.empty() || !canaries_.empty() || !failed_alone_.empty()) due = retry_at_;
  for (const auto* const timed : {&retry_alone_, &poisoned_}) {
    if (!timed->empty()) due = std::min(due.value_or(Time::max()), timed->begin()->first);
  }
  return due;
}

bool RetryPolicy::only_poison_left(std::uint64_t flush) const {
  return batches_.empty() && canaries_.empty() && failed_alone_.empty() &&
         std::ranges::all_of(retry_alone_, [flush](const auto& timed) {
           return timed.second->skipped_by_flush() >= flush;
         });
}

Duration RetryPolicy::delay() const { return back_off(streak_); }

void RetryPolicy::succeeded(Time now) {
  ++successes_;
  streak_ = 0;
  in_doubt_ = false;
  allowance_ = longest_bad_run;
  retry_at_ = now;
  for (Batch& batch : std::exchange(failed_alone_, {})) {
    retry_alone(std::move(batch.items.front()), now + back_off(1));
  }
}

bool RetryPolicy::failed(const Batch& batch, Time now, bool patient) {
  const bool first_try = batch.failures == 0;
  if (first_try) allowance_ = 0;
  if (batch.items.size() > 1 && batch.failures + 1 >= tries_before_split) {
    split(batch);
    retry_at_ = now + (delay() / 4);
    return true;
  }
  if (batch.items.size() > 1) {
    batches_.push_back({.items = batch.items, .failures = batch.failures + 1});
  } else {
    const ItemPtr& item = batch.items.front();
    const bool outage = !note_failure(*item, now);
    Failing& failing = *item->failing;
    const bool was_retry_alone = std::exchange(failing.due, std::nullopt).has_value();
    patient = patient && give_up_after_ > Duration::zero();
    if (successes_ > failing.successes_then && !(patient && outage)) {
      Duration pause = back_off(failing.count);
      if (patient && failing.age < give_up_after_) {
        pause = std::min({std::max(pause, failing.age / 4), longest_step(), longest_pause});
      } else if (failing.count >= attempts_) {
        return false;
      }
      retry_alone(item, now + pause);
      return true;
    }
    failed_alone_.push_back({.items = batch.items, .failures = 1});
    // An item that is known to fail says nothing new of the sink, and must not slow the others.
    if (was_retry_alone && in_doubt_) return true;
  }
  in_doubt_ = true;
  if (batch.failures >= tries_before_split && allowance_ > 0) {
    --allowance_;
    return true;
  }
  ++streak_;
  // New work that keeps failing must not keep putting off the old.
  if (!first_try || batches_.size() + canaries_.size() + failed_alone_.size() == 1) {
    retry_at_ = now + delay();
  }
  return true;
}

bool RetryPolicy::note_failure(Item& item, Time now) const {
  if (!item.failing) {
    item.failing =
        std::make_unique<Failing>(Failing{.aged_at = now, .successes_when_aged = successes_});
  }
  Failing& failing = *item.failing;
  if (failing.count++ == 0) failing.successes_then = successes_;
  if (in_doubt_ && successes_ == failing.successes_when_aged) return false;
  if (give_up_after_ == Duration::zero()) return true;
  // An outage may have filled most of the time since, so only so much of it counts.
  failing.age += std::min(now - failing.aged_at, longest_step());
  failing.aged_at = now;
  failing.successes_when_aged = successes_;
  return true;
}

Duration RetryPolicy::longest_step() const { return std::max(back_off(1), give_up_after_ / 10); }

void RetryPolicy::retry_alone(ItemPtr item, Time due) {
  item->failing->due = due;
  retry_alone_.emplace(due, std::move(item));
}

void RetryPolicy::renew(const ItemPtr& item) {
  const Time soon = item->failing->aged_at + longest_back_off;
  const Time due = item->failing->due.value_or(soon);
  if (due <= soon) return;
  const auto [first, last] = retry_alone_.equal_range(due);
  const auto found = std::find_if(first, last, [&](auto& timed) { return timed.second == item; });
  if (found != last) retry_alone(std::move(retry_alone_.extract(found).mapped()), soon);
}

void RetryPolicy::split(Batch batch) {
  std::vector<ItemPtr>& items = batch.items;
  if (++batch.failures == tries_before_split && items.size() > 2) {
    // Bad rows are more often at an end than here.
    const auto canary = items.begin() + (std::ssize(items) * 5 / 8);
    canaries_.push_back({.items = {std::move(*canary)}, .failures = batch.failures});
    items.erase(canary);
  }
  // Straight down to one item, and then somewhere else: that finds a success soon if there is one.
  const auto middle = items.begin() + (std::ssize(items) / 2);
  batches_.push_front({.items = {items.begin(), middle}, .failures = batch.failures});
  batches_.push_back({.items = {middle, items.end()}, .failures = batch.failures});
}

void RetryPolicy::keep_poison(ItemPtr item, Time now) {
  poisoned_.emplace(now + longest_pause, std::move(item));
}

void RetryPolicy::hurry(Time now) {
  retry_at_ = now;
  streak_ = std::min(streak_, 1);
  if (give_up_after_ > Duration::zero()) {
    for (auto& [due, item] : std::exchange(retry_alone_, {})) retry_alone(std::move(item), now);
    std::erase_if(failed_alone_, [&](const Batch& batch) {
      const bool known = aging(*batch.items.front());
      if (known) retry_alone(batch.items.front(), now);
      return known;
    });
  }
  for (auto& [due, item] : std::exchange(poisoned_, {})) retry_alone(std::move(item), now);
}

}  // namespace fanhub::queue
