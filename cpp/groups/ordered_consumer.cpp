#include "groups/ordered_consumer.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

using namespace std::chrono_literals;

void OrderedConsumer::on_tick() {
  const auto now = Clock::now();
  if (tracker_ && !tracker_->valid()) {
    drop_unwritten(*tracker_);
    context_.log.write(Level::warning, "lease", [this] {
      return "the lease of " + context_.name() + " has lapsed; what was not written stays pending";
    });
  }
  if (leasing_ || (tracker_ ? now < lease_at_ : stopped_)) return;
  leasing_ = true;
  const auto on_error = [this](const Error& error) {
    leasing_ = false;
    refusal_ = context_.name() + " cannot take or renew its lease " + quote(commands_.lease_key()) +
               ", and writes nothing without it: " + error.what();
    for (const auto& call : std::exchange(redrive_calls_, {})) call->error = error;
    warn(error);
  };
  commands_.lease(
      context_.writer, options_.name, options_.claim_after,
      [this, now](auto lease) { on_lease(lease, now); }, on_error);
}

std::optional<std::string> OrderedConsumer::problem() const {
  if (closed()) return std::nullopt;
  if (refusal_) return refusal_;
  if (auto own = GroupConsumer::problem()) return own;
  return Clock::now() < loss_shown_until_ ? std::optional(loss_) : std::nullopt;
}

void OrderedConsumer::add_stats(Stats& stats) const {
  GroupConsumer::add_stats(stats);
  add_count(stats, "leases_lost", leases_lost_);
}

void OrderedConsumer::note_loss(const std::string& consequence) {
  ++leases_lost_;
  loss_ = "the lease " + quote(commands_.lease_key()) +
          " was evicted or deleted before its time; " + consequence;
  loss_shown_until_ = Clock::now() + options_.claim_after;
  context_.log.write(Level::warning, "lease", [this] { return loss_; });
}

void OrderedConsumer::on_lease(stream::GroupCommands::Lease lease, Clock::time_point asked) {
  using Lease = stream::GroupCommands::Lease;
  leasing_ = false;
  refusal_.reset();
  const bool ours = lease != Lease::anothers;
  if (ours) loss_shown_until_ = {};
  if (!closed() && tracker_ && tracker_->valid() && lease != Lease::renewed) {
    note_loss(ours ? "this pipe has taken it again"
                   : "another pipe has it, and this one stands by");
  }
  if (closed() || !ours || (tracker_ && !tracker_->valid())) {
    extend({});
    redrive_calls_.clear();
    return;
  }
  if (!tracker_) {
    begin_tracking(AckTracker::Mode::in_order);
    last_given_ = {};
    own_after_.reset();
  }
  // Counted from the asking, and cut short, so that a write begun at the last moment can end.
  extend(asked + (options_.claim_after * 3 / 4));
  lease_at_ = asked + (options_.claim_after / 8);
  advance();
}

void OrderedConsumer::extend(queue::Time until) {
  valid_until_ = until;
  if (tracker_) tracker_->extend(until);
  if (redrive_) redrive_->extend(until);
}

void OrderedConsumer::drop_unwritten(AckTracker& tracker) {
  tracker.collect(poison_);
  // Poison that is tried again could overwrite a newer value, unless that is written again too.
  const auto first = std::ranges::min_element(poison_, {}, &Poison::id);
  cursor_.progress.note_lapse(tracker.held(),
                              first == poison_.end() ? std::nullopt : std::optional(first->id));
  end_tracking(nullptr);
}

void OrderedConsumer::request(const queue::Queue::Load& load, AckTracker& tracker) {
  // An acknowledgement that landed between two claims would leave older entries without the newer.
  if (claim_from_ == EntryId{} && acknowledging_ + unsent_.size() > 0) return;
  if (load.untried > 0 && !load.busy_since &&
      (load.full || held() >= AckTracker::max_entries / 2 ||
       tracker.bytes() >= AckTracker::max_bytes / 2)) {
    options_.queue->trigger();
  }
  // The pending entries must all be in hand before any is written, whatever their number.
  if (claim_from_) {
    claim(size_.count(), 0ms);
    return;
  }
  // New values would supersede the suspects, and be written together without a trial.
  const bool reads = has_room(load, tracker) && tracker.suspects() == 0;
  read(reads ? std::min(most_at_a_time, size_.count()) : 0);
}

void OrderedConsumer::on_read(const Page& page, bool older_copy, AckTracker& tracker) {
  const EntryId before =
      std::exchange(last_given_, page.entries.empty() ? page.after : page.entries.back().id());
  own_after_ = page.after;
  // A reply was lost or cut short, or a former holder read once more. What was missed is pending.
  // So is what an older copy has not heard the acknowledgement of.
  if (older_copy || page.after > before) {
    claim_from_ = older_copy ? EntryId{} : before;
  } else {
    take(page.entries, {}, tracker);
  }
}

void OrderedConsumer::on_claimed(const ClaimReply& reply, AckTracker& tracker) {
  // A takeover that is cut short has only the older entries, and the former holder may have
  // written the newer ones.
  if (reply.cut_short && !own_after_ && tracker.unacknowledged() > 0) {
    cursor_.report(Gap::Cause::reset, cursor_.id());
    drop_unwritten(tracker);
    return;
  }
  last_given_ = std::max(last_given_, reply.more_after.value_or(EntryId{}));
  take(reply.entries, reply.pending, tracker);
}

void OrderedConsumer::take(std::span<const Entry> entries, DeliveryBuilder::Counts counts,
                           AckTracker& tracker) {
  Progress& progress = cursor_.progress;
  if (!entries.empty()) {
    const EntryId last = entries.back().id();
    std::vector<Entry> unseen;
    if (progress.may_have_had(entries.front().id())) {
      for (const Entry& entry : entries) {
        if (!progress.had(entry.id())) {
          unseen.push_back(entry);
        } else if (!tracker.holds(entry.id())) {
          unsent_.push_back(entry.id());
        }
      }
      entries = unseen;
    }
    builder_.add(entries, counts, tracker, poison_);
    progress.note_taken(last);
  }
  if (claim_from_) return;
  builder_.hand_over();
  if (tracker.suspects() > 0) options_.queue->trigger();
}

bool OrderedConsumer::may_acknowledge() const {
  // Poison is pending until it is a dead letter. If a newer value of its key were acknowledged
  // first, the next holder would write the poison last.
  return poison_.empty() && (closed() || Clock::now() >= acknowledge_at_);
}

// A replica that was behind has not heard of some acknowledgements. The next holder would write
// those entries again, over newer ones.
std::optional<GroupConsumer::DoneRange> OrderedConsumer::done_with(std::span<const EntryId> ids) {
  if (!tracker_ || claim_from_) return std::nullopt;
  const EntryId last = std::min(std::ranges::max(ids), last_given_);
  const AckTracker::Ids& aside = tracker_->aside();
  // XPENDING lists all that are set aside each time, so with many it is asked less often.
  if (aside.size() > 1000) acknowledge_at_ = Clock::now() + (aside.size() * 10us);
  return DoneRange{.before = std::min(last, tracker_->oldest().value_or(last)), .except = aside};
}

}  // namespace fanhub
