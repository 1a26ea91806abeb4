#include "queue/triage.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::queue {
namespace {

using namespace std::chrono_literals;

constexpr int tries_before_split = 2;

Duration back_off(int failures) {
  return failures == 0 ? 0ms : std::min(50ms * (1U << std::min(failures - 1, 6)), 2000ms);
}

}  // namespace

std::optional<Lot> Triage::next(Time now) {
  for (auto* const timed : {&accused_, &condemned_}) {
    while (!timed->empty() && timed->begin()->first <= now) {
      ItemPtr item = std::move(timed->extract(timed->begin()).mapped());
      if (item->cell != nullptr) return Lot{.items = {std::move(item)}, .failures = 1};
    }
  }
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

bool Triage::hopeless() const {
  return lots_.empty() && witnesses_.empty() && suspects_.empty() && accused_.empty();
}

Duration Triage::delay() const { return back_off(streak_); }

void Triage::succeeded(Time now) {
  ++successes_;
  streak_ = 0;
  retry_at_ = now;
  for (Lot& lot : std::exchange(suspects_, {})) {
    accused_.emplace(now + back_off(1), std::move(lot.items.front()));
  }
}

bool Triage::failed(const Lot& lot, Time now) {
  const bool first_try = lot.failures == 0;
  if (lot.items.size() > 1 && lot.failures + 1 >= tries_before_split) {
    split(lot);
    retry_at_ = now + (delay() / 4);
    return true;
  }
  if (lot.items.size() > 1) {
    lots_.push_back({.items = lot.items, .failures = lot.failures + 1});
  } else {
    Item& item = *lot.items.front();
    if (item.failures++ == 0) item.successes_then = successes_;
    if (successes_ > item.successes_then) {
      if (item.failures >= attempts_) return false;
      accused_.emplace(now + back_off(item.failures), lot.items.front());
      return true;
    }
    suspects_.push_back({.items = lot.items, .failures = 1});
  }
  ++streak_;
  // New work that keeps failing must not keep putting off the old.
  if (!first_try || lots_.size() + witnesses_.size() + suspects_.size() == 1) {
    retry_at_ = now + delay();
  }
  return true;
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

void Triage::condemn(ItemPtr item, Time now) { condemned_.emplace(now + 30s, std::move(item)); }

void Triage::hurry(Time now) {
  retry_at_ = now;
  streak_ = std::min(streak_, 1);
  for (auto& [due, item] : std::exchange(condemned_, {})) accused_.emplace(now, std::move(item));
}

}  // namespace fanhub::queue
