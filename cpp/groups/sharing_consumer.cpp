#include "groups/sharing_consumer.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

using namespace std::chrono_literals;

void SharingConsumer::on_tick() {
  if (!tracker_) begin_tracking(AckTracker::Mode::any_order);
  const auto now = Clock::now();
  if (!claim_from_ && now >= claim_at_) {
    claim_from_ = EntryId{};
    claim_at_ = now + std::min<std::chrono::milliseconds>(options_.claim_after / 4, 1s);
  }
  if (now < keep_at_ || !tracker_) return;
  keep_at_ = now + (options_.claim_after / 3);
  commands_.remove_idle(context_.writer, 10 * options_.claim_after);
  // A consumer whose handler hangs is as good as dead.
  if (const auto held = tracker_->held(); !held.empty() && !hung_)
    commands_.keep(context_.writer, held);
}

std::size_t SharingConsumer::share_of_work(const queue::Queue::Load& load, std::size_t requests) {
  // It takes about this much work at a time, and leaves the rest to the other consumers.
  constexpr auto work_at_a_time = 200ms;
  constexpr std::size_t first_count = 8;
  const std::size_t records = load.per_item.count() == 0
                                  ? first_count
                                  : static_cast<std::size_t>(work_at_a_time / load.per_item);
  return std::clamp<std::size_t>(records / requests, 1, most_at_a_time);
}

bool SharingConsumer::wants_more(const queue::Queue::Load& load) const {
  return GroupConsumer::wants_more(load) && load.untried < share_of_work(load, 1);
}

void SharingConsumer::request(const queue::Queue::Load& load, AckTracker& tracker) {
  // One that hangs would only keep entries from the others.
  if (hung_) return;
  const std::size_t records =
      share_of_work(load, context_.scheduler != nullptr ? context_.scheduler->contenders() : 1);
  const std::size_t entries =
      std::clamp<std::size_t>(records / builder_.records_per_entry(), 1, size_.count());
  const std::size_t count = has_room(load, tracker) ? entries : 0;
  // While entries fail, claims and reads take turns, so that old bad ones hold up no new ones. A
  // read also comes between two rounds of claims, since the next may be due whenever a turn comes.
  const bool read_is_due =
      (just_claimed_ && tracker.failing() > 0) || (claims_just_ended_ && unread());
  if (recovering_) {
    if (count > 0) claim(count, std::nullopt);
  } else if (claim_from_ && count > 0 && !read_is_due) {
    claim(count, options_.claim_after);
  } else {
    if (count > 0) just_claimed_ = claims_just_ended_ = false;
    read(count);
  }
}

void SharingConsumer::on_read(const Page& page, bool /*older_copy*/, AckTracker& tracker) {
  take(page.entries, {}, tracker);
}

void SharingConsumer::on_claimed(const ClaimReply& reply, AckTracker& tracker) {
  recovering_ = recovering_ && claim_from_;
  just_claimed_ = !reply.entries.empty();
  claims_just_ended_ = !claim_from_;
  take(reply.entries, reply.pending, tracker);
}

// Others would take those entries only after `claim_after`.
void SharingConsumer::on_unanswered() {
  if (!std::exchange(recovering_, true)) claim_from_ = cursor_.id();
}

void SharingConsumer::take(std::span<const Entry> entries, DeliveryBuilder::Counts counts,
                           AckTracker& tracker) {
  if (entries.empty()) return;
  builder_.add(entries, counts, tracker, poison_);
  cursor_.progress.note_taken(entries.back().id());
  builder_.hand_over();
}

}  // namespace fanhub
