#pragma once

#include "groups/group_consumer.hpp"

namespace fanhub {

/// The consumer of `pipe`. So that an old value never follows a newer one, only the holder of the
/// group's lease works: it first claims every pending entry, and acknowledges in order.
class OrderedConsumer final : public GroupConsumer {
 public:
  // A lease's holders follow one another, so they share a name and leave no dead consumers.
  OrderedConsumer(const ConsumerDependencies& dependencies, const ConsumerOptions& options,
                  std::size_t stream)
      : GroupConsumer(dependencies, options, stream, "pipe") {}

  [[nodiscard]] bool finished() const override { return GroupConsumer::finished() && !leasing_; }

 private:
  void on_tick() override;
  void request(AckTracker& tracker) override;
  void on_read(const Page& page, bool older_copy, AckTracker& tracker) override;
  void on_claimed(const ClaimReply& reply, AckTracker& tracker) override;
  void on_group_recreated() override { last_given_ = {}; }
  [[nodiscard]] bool may_acknowledge() const override;
  std::optional<DoneRange> done_with(std::span<const EntryId> ids) override;
  // What it has yet to claim may be older than a dead letter of the same key.
  [[nodiscard]] bool may_redrive() const override { return !claim_from_; }
  void hand_on(stream::GroupCommands::Done on_done) override {
    commands_.end_lease(context_.writer, options_.name, std::move(on_done));
  }

  void on_lease(bool ours, Clock::time_point asked);
  void extend(queue::Time until);
  void lapse(AckTracker& tracker);
  void take(std::span<const Entry> entries, DeliveryBuilder::Counts counts, AckTracker& tracker);

  /// Every pending entry through this one is in hand, or is being claimed.
  EntryId last_given_;
  Clock::time_point lease_at_;
  Clock::time_point acknowledge_at_;
  bool leasing_ = false;
};

}  // namespace fanhub
