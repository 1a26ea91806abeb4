#pragma once

#include "groups/group_consumer.hpp"

namespace fanhub {

/// The consumer of `pipe`. So that an old value never follows a newer one, only the holder of the
/// group's lease works: it first claims every pending entry, and acknowledges in order.
class OrderedConsumer final : public GroupConsumer {
 public:
  // A lease's holders follow one another, so they share a name and leave no dead consumers.
  OrderedConsumer(const ConsumerDependencies& dependencies, const ConsumerOptions& options,
                  const std::string& stream)
      : GroupConsumer(dependencies, options, stream, "pipe") {}

  [[nodiscard]] bool finished() const override { return GroupConsumer::finished() && !leasing_; }

  [[nodiscard]] std::optional<std::string> problem() const override;
  void add_stats(Stats& stats) const override;

 private:
  void on_tick() override;
  void request(const queue::Queue::Load& load, AckTracker& tracker) override;
  void on_read(const Page& page, bool older_copy, AckTracker& tracker) override;
  void on_claimed(const ClaimReply& reply, AckTracker& tracker) override;
  [[nodiscard]] bool is_own(const Pending& entry) const override {
    return own_after_ && entry.id > *own_after_;
  }
  [[nodiscard]] bool is_gathering() const override { return claim_from_.has_value(); }
  void on_group_recreated() override { last_given_ = {}; }
  [[nodiscard]] bool may_acknowledge() const override;
  std::optional<DoneRange> done_with(std::span<const EntryId> ids) override;
  // What it has yet to claim may be older than a dead letter of the same key.
  [[nodiscard]] bool may_redrive() const override { return !claim_from_; }
  void hand_on(stream::GroupCommands::Done on_done) override {
    commands_.end_lease(context_.writer, options_.name, std::move(on_done));
  }

  void note_loss(const std::string& consequence);
  void on_lease(stream::GroupCommands::Lease lease, Clock::time_point asked);
  void extend(queue::Time until);
  /// Stands by until it next has the lease.
  void drop_unwritten(AckTracker& tracker);
  void take(std::span<const Entry> entries, DeliveryBuilder::Counts counts, AckTracker& tracker);

  /// Every pending entry through this one is in hand, or is being claimed.
  EntryId last_given_;
  /// Where its last read began, if it has read under this lease.
  std::optional<EntryId> own_after_;
  Clock::time_point lease_at_;
  Clock::time_point acknowledge_at_;
  bool leasing_ = false;
  /// Why the last request for the lease failed, if it did.
  std::optional<std::string> refusal_;
  /// What became of the lease that was last lost before its time, and until when that is news.
  std::string loss_;
  Clock::time_point loss_shown_until_;
  std::int64_t leases_lost_ = 0;
};

}  // namespace fanhub
