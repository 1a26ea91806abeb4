#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/hub.hpp"

namespace fanhub {

class ClientSubscription;

/// What drains a client's subscriptions. As with a Sink, these are called in the middle of a batch.
class SubscriptionWriter {
 public:
  virtual ~SubscriptionWriter() = default;

  virtual std::shared_ptr<void> keep_alive() = 0;
  /// As `Sink::offer`.
  virtual bool offer(ClientSubscription& subscription, std::span<const Slice> slices) = 0;
  /// As `Sink::defer`.
  virtual bool defer(ClientSubscription& /*subscription*/, std::span<const Slice> /*slices*/) {
    return false;
  }
  /// Whether records are still taken. If not, they are dropped, since the end is near.
  [[nodiscard]] virtual bool takes_records() const = 0;
  /// A subscription has something new that need not be sent at once, or has caught up.
  virtual void wake() = 0;
  /// A throttled subscription will have something to send at that time.
  virtual void wake_at(Clock::time_point time) = 0;
  virtual void drop() = 0;
  /// The hub has ended a subscription.
  virtual void end(EndReason why) = 0;
};

/// The sink of one of a client's subscriptions.
class ClientSubscription final : public Sink {
 public:
  explicit ClientSubscription(SubscriptionWriter& writer);

  void joined(const FeedKey& feed_key) override { feed_key_ = &feed_key; }
  bool offer(std::span<const Slice> slices) override { return writer_.offer(*this, slices); }
  bool defer(std::span<const Slice> slices) override { return writer_.defer(*this, slices); }
  void give(std::span<const Slice> slices) override {
    if (writer_.takes_records()) Sink::give(slices);
  }
  void edit(const std::function<void(Backlog&)>& change) override;
  void drop() override { writer_.drop(); }
  void rejoined() override { writer_.wake(); }
  void end(EndReason why, const Position& scanned) override;

  [[nodiscard]] Backlog& backlog() { return backlog_; }
  /// It has no topics once the subscription has ended.
  [[nodiscard]] const FeedKey& feed_key() const { return *feed_key_; }
  /// Nothing of it may be sent yet.
  [[nodiscard]] bool held() const { return held_; }
  /// How many of the client's subscriptions, at most, match one of its topics.
  std::size_t depth = 1;
  /// The client has no more use for it.
  [[nodiscard]] bool retired() const { return retired_; }

 private:
  friend class ClientSubscriptions;

  SubscriptionWriter& writer_;
  bool held_ = true;
  bool retired_ = false;
  Backlog backlog_;
  const FeedKey* feed_key_;
  /// The writer lives for as long as the hub may call it.
  std::shared_ptr<void> owner_;
};

/// A client's subscriptions. Topics that it adds may start elsewhere in the stream than the others
/// stand, so they get a subscription of their own, which joins another once the two are level.
/// Only the calls marked so may be made while the hub is calling the writer.
class ClientSubscriptions {
 public:
  ClientSubscriptions(Hub& hub, SubscriptionWriter& writer) : hub_(hub), writer_(writer) {}

  /// The subscription is held until `start`, so that the client can be answered first.
  ClientSubscription& add(SubscriptionSpec spec);
  void start(ClientSubscription& subscription);
  /// Drops other topics from here on. What waits of them is still sent.
  void keep_only(const Selector& topics);
  void merge();
  /// Ends every subscription, and forgets what waits.
  void leave();

  /// From where a new subscriber would get what the subscription has not sent.
  [[nodiscard]] Position position(ClientSubscription& subscription) const;
  /// The position that every subscription has sent everything through, if there is one, and it is
  /// new, and none was returned in the last `interval`, or longer if that one was long.
  std::optional<std::string> fresh_position(Clock::time_point now, Seconds interval);

  // At any time:
  [[nodiscard]] std::span<const std::shared_ptr<ClientSubscription>> all() const {
    return subscriptions_;
  }
  [[nodiscard]] bool may_merge() const { return may_merge_; }
  [[nodiscard]] bool left() const { return left_; }
  /// To be called before consuming. It releases the throttled subscriptions that are due. Those
  /// with one period go together, so that they are one batch, and are level at times.
  void release_due();
  /// Makes all that are throttled due.
  void hurry();
  /// Forgets what waits, but for the rest of a begun record.
  void clear();
  /// To be called after consuming from the subscription, or trying to.
  void progressed(ClientSubscription& subscription);

 private:
  void merge(std::span<ClientSubscription* const> level);
  /// Returns whether it differs from the last.
  bool note_reported(Position position);
  void retire(ClientSubscription& subscription);
  /// Whether it has sent everything through its position.
  [[nodiscard]] bool drained(const ClientSubscription& subscription) const;

  Hub& hub_;
  SubscriptionWriter& writer_;
  std::vector<std::shared_ptr<ClientSubscription>> subscriptions_;
  /// A hash of the last position that the client has had, and how many marks it had.
  std::size_t reported_ = 0;
  std::size_t reported_marks_ = 0;
  Clock::time_point reported_at_;
  bool may_merge_ = false;
  bool left_ = false;
  bool position_owed_ = false;
  bool any_throttled_ = false;
};

}  // namespace fanhub
