#pragma once

#include "groups/group_consumer.hpp"

namespace fanhub {

/// The consumer of `consume`. Many share a group: each takes what it can do soon, and claims the
/// entries of one that has been silent for `claim_after`.
class SharingConsumer final : public GroupConsumer {
 public:
  SharingConsumer(const ConsumerDependencies& dependencies, const ConsumerOptions& options,
                  const std::string& stream)
      : GroupConsumer(dependencies, options, stream, options.name) {}

 private:
  void on_tick() override;
  void request(const queue::Queue::Load& load, AckTracker& tracker) override;
  [[nodiscard]] bool wants_more(const queue::Queue::Load& load) const override;
  void on_read(const Page& page, bool older_copy, AckTracker& tracker) override;
  void on_claimed(const ClaimReply& reply, AckTracker& tracker) override;
  [[nodiscard]] bool is_own(const Pending& entry) const override { return entry.has_own_name; }
  void on_unanswered() override;
  void hand_on(stream::GroupCommands::Done on_done) override {
    commands_.leave(context_.writer, std::move(on_done));
  }

  /// How many records one of so many requests should bring, for the handler's present speed.
  static std::size_t share_of_work(const queue::Queue::Load& load, std::size_t requests);
  void take(std::span<const Entry> entries, DeliveryBuilder::Counts counts, AckTracker& tracker);

  Clock::time_point claim_at_;
  Clock::time_point keep_at_;
  /// The last request was a claim that got something.
  bool just_claimed_ = false;
  /// A round of claims has ended, and no read has followed.
  bool claims_just_ended_ = false;
  /// The claims under way are for the entries of a reply that was lost.
  bool recovering_ = false;
};

}  // namespace fanhub
