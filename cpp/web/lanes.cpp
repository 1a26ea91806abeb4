#include "web/lanes.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace fanhub::web {

Lane::Lane(Outlet& outlet, Interest interest)
    : outlet_(outlet), interest_(std::move(interest)), owner_(outlet.keep_alive()) {}

void Lane::edit(const std::function<void(Backlog&)>& change) {
  change(backlog_);
  if (!backlog_.empty()) outlet_.wake();
}

void Lane::end(Ending why, const Position& /*scanned*/) {
  const std::shared_ptr<void> owner = std::move(owner_);
  if (!retired_) outlet_.end(why);
}

Lane& Lanes::add(Subscription subscription) {
  subscription.remote = true;
  const auto lane = lanes_.emplace_back(std::make_shared<Lane>(outlet_, subscription.interest));
  if (subscription.snapshot) {
    // A position tells the client that its snapshot is whole, so one is due at once.
    reported_at_ = {};
  } else if (lanes_.size() == 1) {
    reported_ = hub_.position();
    reported_at_ = Clock::now();
  }
  may_merge_ = lanes_.size() > 1;
  hub_.subscribe(lane, std::move(subscription));
  return *lane;
}

void Lanes::release(Lane& lane) {
  lane.held_ = false;
  outlet_.wake();
}

void Lanes::keep_only(const Selector& topics) {
  for (const auto& lane : lanes_) {
    Selector kept = lane->interest_.topics & topics;
    if (lane->retired_ || kept == lane->interest_.topics) continue;
    lane->interest_.topics = std::move(kept);
    if (lane->interest_.topics.empty()) {
      retire(*lane);
    } else {
      hub_.retune(*lane, lane->interest_);
    }
  }
}

void Lanes::merge() {
  struct Kind {
    std::size_t count = 0;
    std::map<std::string, std::vector<Lane*>> drained_at;
  };
  std::map<std::optional<std::string>, Kind> by_latest;
  for (const auto& lane : lanes_) {
    if (lane->retired_) continue;
    Kind& kind = by_latest[lane->interest_.latest];
    ++kind.count;
    if (drained(*lane)) kind.drained_at[text_of(position(*lane))].push_back(lane.get());
  }
  for (auto& [latest, kind] : by_latest) {
    for (auto& [place, level] : kind.drained_at) {
      // A lane that leaves records to others can stop doing so only when it joins all of them.
      if (level.size() < kind.count) {
        std::erase_if(level, [](const Lane* lane) { return !lane->interest_.claimed.empty(); });
      }
      if (level.size() > 1) merge(level);
    }
  }
  std::erase_if(lanes_, [](const auto& lane) { return lane->retired_ && lane->backlog_.empty(); });
  may_merge_ = lanes_.size() > by_latest.size();
}

void Lanes::merge(std::span<Lane* const> level) {
  Lane& kept = *level.front();
  for (Lane* const lane : level.subspan(1)) {
    kept.interest_.topics = kept.interest_.topics | lane->interest_.topics;
  }
  kept.interest_.claimed.clear();
  hub_.retune(kept, kept.interest_);
  // Only now, so that `dispatch` finds a subscriber for their topics at every moment.
  for (Lane* const lane : level.subspan(1)) retire(*lane);
}

void Lanes::leave() {
  left_ = true;
  for (const auto& lane : lanes_) retire(*lane);
}

void Lanes::retire(Lane& lane) {
  lane.retired_ = may_merge_ = true;
  lane.interest_.topics = {};
  // The hub can no longer take back what waits here, so it cannot stay.
  lane.backlog_.clear();
  hub_.unsubscribe(lane);
}

bool Lanes::drained(const Lane& lane) const {
  return lane.backlog_.empty() && !hub_.awaits_snapshot(lane);
}

Position Lanes::position(Lane& lane) const {
  Position position = hub_.position(lane);
  lane.backlog_.hold_back(position);
  return position;
}

std::string Lanes::text_of(const Position& position) const {
  return position_text(position, hub_.settings().streams);
}

std::optional<std::string> Lanes::fresh_position(Clock::time_point now, Seconds interval) {
  if (lanes_.empty() || now - reported_at_ < interval) return std::nullopt;
  const Position first = hub_.position(*lanes_.front());
  const bool level = std::ranges::all_of(lanes_, [&](const auto& lane) {
    return !lane->retired_ && drained(*lane) && hub_.position(*lane) == first;
  });
  if (!level) return std::nullopt;
  const bool due = std::exchange(reported_at_, now) == Clock::time_point();
  if (std::exchange(reported_, first) == first && !due) return std::nullopt;
  return text_of(first);
}

void Lanes::clear() {
  for (const auto& lane : lanes_) lane->backlog_.clear();
}

void Lanes::progressed(Lane& lane) {
  if (lane.backlog_.progressed()) hub_.resume(lane);
}

}  // namespace fanhub::web
