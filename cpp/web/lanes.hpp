#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "hub/hub.hpp"

namespace fanhub::web {

class Lane;

/// What drains a client's lanes. As with a Sink, these are called in the middle of a batch.
class Outlet {
 public:
  virtual ~Outlet() = default;

  virtual std::shared_ptr<void> keep_alive() = 0;
  /// As `Sink::offer`.
  virtual bool offer(Lane& lane, std::span<const Slice> slices) = 0;
  /// As `Sink::defer`.
  virtual bool defer(Lane& /*lane*/, std::span<const Slice> /*slices*/) { return false; }
  /// A lane has something new, or has caught up.
  virtual void wake() = 0;
  virtual void drop() = 0;
  /// The hub has ended a lane.
  virtual void end(Ending why) = 0;
};

/// One of a client's subscribers.
class Lane final : public Sink {
 public:
  Lane(Outlet& outlet, Interest interest);

  bool offer(std::span<const Slice> slices) override { return outlet_.offer(*this, slices); }
  bool defer(std::span<const Slice> slices) override { return outlet_.defer(*this, slices); }
  void edit(const std::function<void(Backlog&)>& change) override;
  void drop() override { outlet_.drop(); }
  void rejoined() override { outlet_.wake(); }
  void end(Ending why, const Position& scanned) override;

  [[nodiscard]] Backlog& backlog() { return backlog_; }
  [[nodiscard]] const Interest& interest() const { return interest_; }
  /// Nothing of it may be sent yet.
  [[nodiscard]] bool held() const { return held_; }
  /// The client has no more use for it.
  [[nodiscard]] bool retired() const { return retired_; }

 private:
  friend class Lanes;

  Outlet& outlet_;
  bool held_ = true;
  bool retired_ = false;
  Backlog backlog_;
  Interest interest_;
  /// The outlet lives for as long as the hub may call it.
  std::shared_ptr<void> owner_;
};

/// A client's subscribers. Topics that it adds may start elsewhere in the stream than the others
/// stand, so they get a lane of their own, which joins another once the two are level.
/// Only the calls marked so may be made while the hub is calling the outlet.
class Lanes {
 public:
  using Clock = std::chrono::steady_clock;

  Lanes(Hub& hub, Outlet& outlet) : hub_(hub), outlet_(outlet) {}

  /// The lane is held until `release`, so that the client can be answered first.
  Lane& add(Subscription subscription);
  void release(Lane& lane);
  /// Drops other topics from here on. What waits of them is still sent.
  void keep_only(const Selector& topics);
  void merge();
  /// Ends every subscription, and forgets what waits.
  void leave();

  /// From where a new subscriber would get what the lane has not sent.
  [[nodiscard]] Position position(Lane& lane) const;
  [[nodiscard]] std::string text_of(const Position& position) const;
  /// The position that every lane has sent everything through, if there is one, and it is new, and
  /// none was returned in the last `interval`.
  std::optional<std::string> fresh_position(Clock::time_point now, Seconds interval);

  // At any time:
  [[nodiscard]] std::span<const std::shared_ptr<Lane>> all() const { return lanes_; }
  [[nodiscard]] bool may_merge() const { return may_merge_; }
  [[nodiscard]] bool left() const { return left_; }
  /// Forgets what waits, but for the rest of a begun record.
  void clear();
  /// To be called after consuming from the lane, or trying to.
  void progressed(Lane& lane);

 private:
  void merge(std::span<Lane* const> level);
  void retire(Lane& lane);
  /// Whether it has sent everything through its position.
  [[nodiscard]] bool drained(const Lane& lane) const;

  Hub& hub_;
  Outlet& outlet_;
  std::vector<std::shared_ptr<Lane>> lanes_;
  Position reported_;
  Clock::time_point reported_at_;
  bool may_merge_ = false;
  bool left_ = false;
};

}  // namespace fanhub::web
