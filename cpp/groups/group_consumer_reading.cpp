// The half of GroupConsumer that gets entries.
#include <algorithm>
#include <utility>

#include "groups/group_consumer.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

using namespace std::chrono_literals;
using stream::GroupCommands;
using stream::GroupPlace;

// A consumer takes about this much work at a time, and leaves the rest to the other consumers.
constexpr auto work_at_a_time = 200ms;
constexpr std::size_t first_count = 8;
// More would no longer be in the processor's cache by the time that they are decoded.
constexpr std::size_t most_at_a_time = 2000;

GroupPlace start_of(const StreamInfo& info) {
  if (info.length == 0) return {.id = info.last, .count = info.added};
  return {.id = info.first.previous(),
          .count = info.deleted < info.first ? info.added - info.length : unknown_count};
}

}  // namespace

void GroupConsumer::open(const std::function<void()>& on_open,
                         const GroupCommands::Failure& on_error) {
  const auto choose = [this](const StreamInfo& info) -> GroupPlace {
    const auto since =
        options_.since.empty() ? std::nullopt : options_.since[context_.stream_index];
    if (!since || since->id >= info.last) return {.id = info.last, .count = info.added};
    if (since->basis == Mark::Basis::oldest) return start_of(info);
    return {.id = since->id, .count = since->count};
  };
  const auto on_joined = [this, on_open] {
    if (!options_.is_pipe()) begin_tracker();
    tick();
    on_open();
  };
  commands_.join(connection_, choose, on_joined, on_error);
}

void GroupConsumer::stop_reading() {
  stopped_ = true;
  const Error closed(Fault::closed, "the worker is closed");
  for (const auto& call : std::exchange(calls_, {})) call->error = closed;
  if (redrive_) redrive_->stop(closed);
  connection_.close();
}

void GroupConsumer::step() {
  if (reading_ || resting_ || stopped_ || !tracker_ || !tracker_->valid()) return;
  // A worker that hangs would only keep entries from the others.
  if (hung_ && !options_.is_pipe()) return;
  // An acknowledgement that landed between two claims would leave older entries without the newer.
  if (options_.is_pipe() && claim_from_ == EntryId{} && acknowledging_ + unsent_.size() > 0) return;
  const std::size_t count = room();
  // While entries fail, claims and reads take turns, so that old bad ones hold up no new ones.
  const bool reads_next = just_claimed_ && tracker_->failing() > 0;
  // A pipe's pending entries must all be in hand before any is written, whatever their number.
  if (claim_from_ && (options_.is_pipe() || (count > 0 && !reads_next))) {
    claim(options_.is_pipe() ? size_.count() : count);
  } else if (!reader_.fitted() && !poison_.empty()) {
    reading_ = true;
    const auto on_done = [this] {
      reading_ = false;
      advance();
    };
    search_.step(connection_, poison_.front(), longest_block(), on_done, retry());
  } else if (count > 0) {
    read(count);
  }
}

std::size_t GroupConsumer::room() const {
  const queue::Queue::Load load = options_.queue->load();
  const std::size_t held =
      tracker_ ? tracker_->unacknowledged() + unsent_.size() + acknowledging_ : 0;
  const std::size_t bytes = tracker_ ? tracker_->bytes() : 0;
  if (options_.is_pipe() && load.untried > 0 && !load.busy_since &&
      (load.full || held >= AckTracker::max_entries / 2 || bytes >= AckTracker::max_bytes / 2)) {
    options_.queue->trigger();
  }
  if (!load.open || load.full || held >= AckTracker::max_entries ||
      bytes >= AckTracker::max_bytes) {
    return 0;
  }
  // New values would supersede a pipe's suspects, and be written together without a trial.
  if (options_.is_pipe() && tracker_ && tracker_->suspects() > 0) return 0;
  if (options_.is_pipe()) return std::min(most_at_a_time, size_.count());
  const std::size_t wanted =
      load.per_item.count() == 0
          ? first_count
          : std::clamp<std::size_t>(static_cast<std::size_t>(work_at_a_time / load.per_item), 1,
                                    most_at_a_time);
  return load.untried >= wanted ? 0 : std::min(wanted, size_.count());
}

template <class Reply, class Body>
std::function<void(const Reply&)> GroupConsumer::then(Body body) {
  reading_ = true;
  return [this, body, number = tracker_number_](const Reply& answer) {
    reading_ = false;
    if (tracker_ && number == tracker_number_) body(answer, *tracker_);
    advance();
  };
}

GroupCommands::Failure GroupConsumer::retry() {
  return [this](const Error& error) {
    reading_ = false;
    resting_ = true;
    size_.observe(error);
    search_.note_failure(error);
    if (!stopped_) warn(error);
  };
}

std::chrono::milliseconds GroupConsumer::longest_block() const {
  return std::clamp<std::chrono::milliseconds>(options_.claim_after / 4, 10ms, 1s);
}

void GroupConsumer::read(std::size_t count) {
  just_claimed_ = false;
  const auto block = claim_from_ ? 1ms : longest_block();
  const auto body = [this](const GroupCommands::ReadReply& reply, AckTracker& tracker) {
    on_read(reply, tracker);
  };
  commands_.read(connection_, cursor_.mark.id, block, count, then<GroupCommands::ReadReply>(body),
                 retry());
}

void GroupConsumer::on_read(const GroupCommands::ReadReply& reply, AckTracker& tracker) {
  if (!reply.place) {
    rejoin();
    return;
  }
  const Page& page = reply.page;
  size_.observe(page, reply.place->count);
  const bool older_copy =
      progress_.note_read(*reply.place, page, cursor_, connection_.link_number());
  if (older_copy) report(Gap::Cause::reset, page.after);
  note_gap(*reply.place, page);
  const EntryId before =
      std::exchange(last_given_, page.entries.empty() ? page.after : page.entries.back().id());
  // A reply was lost or cut short, or a former holder read once more. What was missed is pending.
  // So is what an older copy has not heard the acknowledgement of.
  if (options_.is_pipe() && (older_copy || page.after > before)) {
    claim_from_ = older_copy ? EntryId{} : before;
    return;
  }
  take(page.entries, {}, tracker);
  hand_over(tracker);
}

void GroupConsumer::take(std::span<const Entry> entries, DeliveryBuilder::Counts counts,
                         AckTracker& tracker) {
  if (entries.empty()) return;
  const EntryId last = entries.back().id();
  std::vector<Entry> unseen;
  if (options_.is_pipe() && progress_.may_have_had(entries.front().id())) {
    for (const Entry& entry : entries) {
      if (!progress_.had(entry.id())) {
        unseen.push_back(entry);
      } else if (!tracker.holds(entry.id())) {
        unsent_.push_back(entry.id());
      }
    }
    entries = unseen;
  }
  builder_.add(entries, counts, tracker, poison_);
  progress_.note_taken(last);
}

void GroupConsumer::hand_over(const AckTracker& tracker) {
  builder_.hand_over();
  if (options_.is_pipe() && tracker.suspects() > 0) options_.queue->trigger();
}

void GroupConsumer::claim(std::size_t count) {
  const EntryId after = claim_from_.value_or(EntryId{});
  const auto body = [this, after](const GroupCommands::ClaimReply& claim, AckTracker& tracker) {
    if (!claim.lost.empty()) report(Gap::Cause::trimmed, claim.lost.front().previous());
    unsent_.insert(unsent_.end(), claim.lost.begin(), claim.lost.end());
    claimed_ += std::ssize(claim.entries);
    size_.observe(claim.entries, false);
    just_claimed_ = !claim.entries.empty();
    take(claim.entries, claim.pending, tracker);
    claim_from_ = claim.more_after;
    last_given_ = std::max(last_given_, claim.more_after.value_or(EntryId{}));
    if (!claim_from_ || !options_.is_pipe()) hand_over(tracker);
  };
  commands_.claim(connection_, after, options_.is_pipe() ? 0ms : options_.claim_after, count,
                  then<GroupCommands::ClaimReply>(body), retry());
}

// The group has gone, and its pending entries with it.
void GroupConsumer::rejoin() {
  const auto choose = [this](const StreamInfo& info) {
    return progress_.note_lost_group(info, cursor_).value_or(start_of(info));
  };
  const auto on_joined = [this] {
    report(Gap::Cause::reset, cursor_.mark.id);
    reading_ = false;
    cursor_ = {};
    gap_told_at_.reset();
    last_given_ = {};
    step();
  };
  reading_ = true;
  commands_.join(connection_, choose, on_joined, retry());
}

void GroupConsumer::note_gap(const GroupPlace& place, const Page& page) {
  // Redis's own count goes wrong once it has skipped trimmed entries, so ours is preferred. If
  // its count is too low, that can only cause a needless gap.
  Cursor from = cursor_;
  if (from.mark.id != place.id || !from.mark.counted())
    from.mark = {.id = place.id, .count = place.count};
  Continuity continuity = check_continuity(from, page);
  // What XTRIM ACKED has removed, this group has acknowledged.
  if (continuity.rewound || continuity.holes)
    continuity = check_continuity({.mark = {.id = place.id, .basis = Mark::Basis::time},
                                   .deletions_reported_through = from.deletions_reported_through},
                                  page);
  cursor_ = continuity.next;
  // The group does not move over a gap until an entry follows it, so the same one is seen again.
  if (continuity.gap && std::exchange(gap_told_at_, place.id) != place.id) {
    report(continuity.gap->cause, place.id);
  }
}

void GroupConsumer::report(Gap::Cause cause, EntryId after) {
  ++gaps_;
  context_.log.write(Level::error, "group gap", [&] {
    return context_.name() + " missed records: gap in stream " + quote(commands_.key) + " after " +
           after.text() + ": " + std::string(Gap{.cause = cause}.explanation());
  });
}

}  // namespace fanhub
