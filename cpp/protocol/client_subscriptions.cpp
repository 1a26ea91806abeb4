#include "protocol/client_subscriptions.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace fanhub {
namespace {

const FeedKey no_feed;

}  // namespace

ClientSubscription::ClientSubscription(SubscriptionWriter& writer)
    : writer_(writer), feed_key_(&no_feed), owner_(writer.keep_alive()) {}

void ClientSubscription::edit(const std::function<void(Backlog&)>& change) {
  change(backlog_);
  if (!backlog_.empty()) writer_.wake();
}

void ClientSubscription::end(EndReason why, const Position& /*scanned*/) {
  const std::shared_ptr<void> owner = std::move(owner_);
  feed_key_ = &no_feed;
  if (!retired_) writer_.end(why);
}

ClientSubscription& ClientSubscriptions::add(SubscriptionSpec spec) {
  spec.remote = true;
  const auto subscription =
      subscriptions_.emplace_back(std::make_shared<ClientSubscription>(writer_));
  const bool snapshot = spec.snapshot;
  const bool from_now = spec.since.from_now();
  may_merge_ = subscriptions_.size() > 1;
  const Clock::duration period = spec.throttle;
  hub_.subscribe(subscription, std::move(spec));
  any_throttled_ = any_throttled_ || period != Clock::duration::zero();
  const auto has_period = [period](const auto& each) { return each->backlog_.period() == period; };
  subscription->backlog_.set_release_at(
      (*std::ranges::find_if(subscriptions_, has_period))->backlog_.release_at());
  if (snapshot) {
    // A position tells the client that its snapshot is whole, so one is due at once.
    reported_at_ = {};
  } else if (subscriptions_.size() == 1) {
    note_reported(from_now ? hub_.position(*subscription) : Position());
    reported_at_ = Clock::now();
  }
  return *subscription;
}

void ClientSubscriptions::start(ClientSubscription& subscription) {
  subscription.held_ = false;
  writer_.wake();
}

void ClientSubscriptions::keep_only(const Selector& topics) {
  for (const auto& subscription : subscriptions_) {
    const FeedKey& key = subscription->feed_key();
    Selector kept = key.topics & topics;
    if (kept == key.topics) continue;
    if (kept.empty()) {
      retire(*subscription);
    } else {
      hub_.change_feed(*subscription, {.topics = std::move(kept),
                                       .format = key.format,
                                       .latest = key.latest,
                                       .exclusions = key.exclusions,
                                       .where = key.where});
    }
  }
}

void ClientSubscriptions::merge() {
  struct Group {
    std::size_t count = 0;
    std::map<std::string, std::vector<ClientSubscription*>> drained_at;
  };
  std::map<std::tuple<std::optional<std::string>, Format, Clock::duration, Filter>, Group>
      by_options;
  for (const auto& subscription : subscriptions_) {
    if (subscription->retired_) continue;
    Group& group = by_options[{subscription->feed_key().latest, subscription->feed_key().format,
                               subscription->backlog_.period(), subscription->feed_key().where}];
    ++group.count;
    if (drained(*subscription))
      group.drained_at[position_text(hub_.own_marks(*subscription))].push_back(subscription.get());
  }
  for (auto& [options, group] : by_options) {
    for (auto& [place, level] : group.drained_at) {
      // Merging drops exclusions, so one that has any may merge only when the whole group does.
      if (level.size() < group.count) {
        std::erase_if(level, [](const ClientSubscription* subscription) {
          return subscription->feed_key().exclusions != nullptr;
        });
      }
      if (level.size() > 1) merge(level);
    }
  }
  std::erase_if(subscriptions_, [](const auto& subscription) {
    return subscription->retired_ && subscription->backlog_.empty();
  });
  may_merge_ = subscriptions_.size() > by_options.size();
}

void ClientSubscriptions::merge(std::span<ClientSubscription* const> level) {
  ClientSubscription& kept = *level.front();
  FeedKey key = kept.feed_key();
  for (ClientSubscription* const subscription : level.subspan(1))
    key.topics = key.topics | subscription->feed_key().topics;
  key.exclusions = {};
  kept.depth = 1;
  hub_.change_feed(kept, std::move(key));
  // Only now, so that `dispatch` finds a subscriber for their topics at every moment.
  for (ClientSubscription* const subscription : level.subspan(1)) retire(*subscription);
}

void ClientSubscriptions::leave() {
  left_ = true;
  for (const auto& subscription : subscriptions_) retire(*subscription);
}

void ClientSubscriptions::retire(ClientSubscription& subscription) {
  subscription.retired_ = may_merge_ = true;
  // The hub can no longer take back what waits here, so it cannot stay.
  subscription.backlog_.clear();
  hub_.unsubscribe(subscription);
}

bool ClientSubscriptions::drained(const ClientSubscription& subscription) const {
  return subscription.backlog_.empty() && !hub_.awaits_snapshot(subscription);
}

Position ClientSubscriptions::position(ClientSubscription& subscription) const {
  Position position = hub_.position(subscription);
  subscription.backlog_.hold_back(position);
  return position;
}

bool ClientSubscriptions::note_reported(Position position) {
  position.taken_ms = 0;
  reported_marks_ = position.size();
  const std::size_t hash = std::hash<std::string>()(position_text(position));
  return std::exchange(reported_, hash) != hash;
}

std::optional<std::string> ClientSubscriptions::fresh_position(Clock::time_point now,
                                                               Seconds interval) {
  // A client gets about this many marks in an interval, at most.
  constexpr double most_marks = 1000;
  const double intervals = std::max(1.0, static_cast<double>(reported_marks_) / most_marks);
  if (subscriptions_.empty() || now - reported_at_ < interval * intervals) return std::nullopt;
  const Position own = hub_.own_marks(*subscriptions_.front());
  const bool level = std::ranges::all_of(subscriptions_, [&](const auto& subscription) {
    return !subscription->retired_ && drained(*subscription) &&
           hub_.own_marks(*subscription) == own;
  });
  position_owed_ = !level;
  if (!level) return std::nullopt;
  Position all = hub_.streams().new_position();
  for (const auto& subscription : subscriptions_) all.merge(hub_.position(*subscription));
  const bool due = std::exchange(reported_at_, now) == Clock::time_point();
  if (!note_reported(all) && !due) return std::nullopt;
  return position_text(all);
}

void ClientSubscriptions::release_due() {
  if (!any_throttled_) return;
  for (const auto& subscription : subscriptions_) {
    const Backlog& backlog = subscription->backlog_;
    if (subscription->held_ || backlog.empty() || backlog.available()) continue;
    if (!backlog.release_is_due()) {
      writer_.wake_at(backlog.release_at());
      continue;
    }
    const auto now = Clock::now();
    // A position needs them all level, so for one, the slowest takes the others along.
    const bool leads =
        position_owed_ && std::ranges::none_of(subscriptions_, [&](auto& each) {
          return !each->backlog_.empty() && each->backlog_.period() > backlog.period();
        });
    for (const auto& each : subscriptions_) {
      const Clock::duration period = each->backlog_.period();
      const bool follows = leads && period != Clock::duration::zero() && period < backlog.period();
      if (period == backlog.period() || follows) each->backlog_.release(now);
    }
  }
}

void ClientSubscriptions::hurry() {
  if (!any_throttled_) return;
  for (const auto& subscription : subscriptions_) subscription->backlog_.hurry();
  writer_.wake();
}

void ClientSubscriptions::clear() {
  for (const auto& subscription : subscriptions_) subscription->backlog_.clear();
}

void ClientSubscriptions::progressed(ClientSubscription& subscription) {
  if (subscription.backlog_.progressed()) hub_.resume(subscription);
}

}  // namespace fanhub
