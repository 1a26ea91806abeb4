#include "queue/triage.hpp"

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

// The two kinds take turns, so that many bad items cannot hold up a lot that has good ones.
std::optional<Lot> Triage::next(Time now) {
  timed_first_ = !timed_first_;
  for (const bool timed : {timed_first_, !timed_first_}) {
    if (auto lot = timed ? next_timed(now) : next_in_turn(now)) return lot;
  }
  return std::nullopt;
}

std::optional<Lot> Triage::next_timed(Time now) {
  for (auto* const timed : {&accused_, &condemned_}) {
    while (!timed->empty() && timed->begin()->first <= now) {
      ItemPtr item = std::move(timed->extract(timed->begin()).mapped());
      if (item->cell != nullptr) return Lot{.items = {std::move(item)}, .failures = 1};
    }
  }
  return std::nullopt;
}

std::optional<Lot> Triage::next_in_turn(Time now) {
  for (auto* const lots : {&lots_, &witnesses_, &suspects_}) {
    while (now >= retry_at_ && !lots->empty()) {
      Lot lot = std::move(lots->front());
      lots->pop_front();
      std::erase_if(lot.items, [](const ItemPtr& item) { return item->cell == nullptr; });
      if (!lot.items.empty()) return lot;
    }
  }
  return std::nullopt;
}

std::optional<Time> Triage::due() const {
  std::optional<Time> due;
  if (!lots_.empty() || !witnesses_.empty() || !suspects_.empty()) due = retry_at_;
  for (const auto* const timed : {&accused_, &condemned_}) {
    if (!timed->empty()) due = std::min(due.value_or(Time::max()), timed->begin()->first);
  }
  return due;
}

bool Triage::hopeless(std::uint64_t flush) const {
  return lots_.empty() && witnesses_.empty() && suspects_.empty() &&
         std::ranges::all_of(accused_, [flush](const auto& timed) {
           return timed.second->excused_from() >= flush;
         });
}

Duration Triage::delay() const { return back_off(streak_); }

void Triage::succeeded(Time now) {
  ++successes_;
  streak_ = 0;
  in_doubt_ = false;
  allowance_ = longest_bad_run;
  retry_at_ = now;
  for (Lot& lot : std::exchange(suspects_, {})) {
    accuse(std::move(lot.items.front()), now + back_off(1));
  }
}

bool Triage::failed(const Lot& lot, Time now, bool patient) {
  const bool first_try = lot.failures == 0;
  if (first_try) allowance_ = 0;
  if (lot.items.size() > 1 && lot.failures + 1 >= tries_before_split) {
    split(lot);
    retry_at_ = now + (delay() / 4);
    return true;
  }
  if (lot.items.size() > 1) {
    lots_.push_back({.items = lot.items, .failures = lot.failures + 1});
  } else {
    const ItemPtr& item = lot.items.front();
    const bool outage = !note_failure(*item, now);
    Failing& failing = *item->failing;
    const bool was_accused = std::exchange(failing.due, std::nullopt).has_value();
    patient = patient && give_up_after_ > Duration::zero();
    if (successes_ > failing.successes_then && !(patient && outage)) {
      Duration pause = back_off(failing.count);
      if (patient && failing.age < give_up_after_) {
        pause = std::min({std::max(pause, failing.age / 4), longest_step(), longest_pause});
      } else if (failing.count >= attempts_) {
        return false;
      }
      accuse(item, now + pause);
      return true;
    }
    suspects_.push_back({.items = lot.items, .failures = 1});
    // An item that is known to fail says nothing new of the sink, and must not slow the others.
    if (was_accused && in_doubt_) return true;
  }
  in_doubt_ = true;
  if (lot.failures >= tries_before_split && allowance_ > 0) {
    --allowance_;
    return true;
  }
  ++streak_;
  // New work that keeps failing must not keep putting off the old.
  if (!first_try || lots_.size() + witnesses_.size() + suspects_.size() == 1) {
    retry_at_ = now + delay();
  }
  return true;
}

bool Triage::note_failure(Item& item, Time now) const {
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

Duration Triage::longest_step() const { return std::max(back_off(1), give_up_after_ / 10); }

void Triage::accuse(ItemPtr item, Time due) {
  item->failing->due = due;
  accused_.emplace(due, std::move(item));
}

void Triage::renew(const ItemPtr& item) {
  const Time soon = item->failing->aged_at + longest_back_off;
  const Time due = item->failing->due.value_or(soon);
  if (due <= soon) return;
  const auto [first, last] = accused_.equal_range(due);
  const auto found = std::find_if(first, last, [&](auto& timed) { return timed.second == item; });
  if (found != last) accuse(std::move(accused_.extract(found).mapped()), soon);
}

void Triage::split(Lot lot) {
  std::vector<ItemPtr>& items = lot.items;
  if (++lot.failures == tries_before_split && items.size() > 2) {
    // Bad rows are more often at an end than here.
    const auto witness = items.begin() + (std::ssize(items) * 5 / 8);
    witnesses_.push_back({.items = {std::move(*witness)}, .failures = lot.failures});
    items.erase(witness);
  }
  // Straight down to one item, and then somewhere else: that finds a success soon if there is one.
  const auto middle = items.begin() + (std::ssize(items) / 2);
  lots_.push_front({.items = {items.begin(), middle}, .failures = lot.failures});
  lots_.push_back({.items = {middle, items.end()}, .failures = lot.failures});
}

void Triage::condemn(ItemPtr item, Time now) {
  condemned_.emplace(now + longest_pause, std::move(item));
}

void Triage::hurry(Time now) {
  retry_at_ = now;
  streak_ = std::min(streak_, 1);
  if (give_up_after_ > Duration::zero()) {
    for (auto& [due, item] : std::exchange(accused_, {})) accuse(std::move(item), now);
    std::erase_if(suspects_, [&](const Lot& lot) {
      const bool known = aging(*lot.items.front());
      if (known) accuse(lot.items.front(), now);
      return known;
    });
  }
  for (auto& [due, item] : std::exchange(condemned_, {})) accuse(std::move(item), now);
}

}  // namespace fanhub::queue
