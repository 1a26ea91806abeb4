// The half of Member that gets entries.
#include <algorithm>
#include <utility>

#include "record/json_writer.hpp"
#include "runtime/member.hpp"

namespace fanhub {
namespace {

using namespace std::chrono_literals;
using stream::GroupPlace;
using stream::Membership;

// What a member may hold. A pipe asks for an early flush at half of either.
constexpr std::size_t max_unacknowledged = 200'000;
constexpr std::size_t max_bytes = std::size_t{128} << 20;
// A consumer takes about this much work at a time, and leaves the rest to the other members.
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

void Member::open(const std::function<void()>& on_open, const Membership::Failure& on_error) {
  const auto choose = [this](const StreamInfo& info) -> GroupPlace {
    const auto since = work_.since.empty() ? std::nullopt : work_.since[stream_];
    if (!since || since->id >= info.last) return {.id = info.last, .count = info.added};
    if (since->basis == Mark::Basis::oldest) return start_of(info);
    return {.id = since->id, .count = since->count};
  };
  const auto on_joined = [this, on_open] {
    if (!work_.is_pipe()) begin_ledger();
    tick();
    on_open();
  };
  membership_.join(connection_, choose, on_joined, on_error);
}

void Member::stop_reading() {
  stopped_ = true;
  connection_.close();
}

void Member::step() {
  if (reading_ || resting_ || stopped_ || !ledger_ || !ledger_->valid()) return;
  // An acknowledgement that landed between two claims would leave older entries without the newer.
  if (work_.is_pipe() && claim_from_ == EntryId{} && acknowledging_ + unsent_.size() > 0) return;
  const std::size_t count = room();
  // A pipe's pending entries must all be in hand before any is written, whatever their number.
  if (claim_from_ && (count > 0 || work_.is_pipe())) {
    claim(work_.is_pipe() ? size_.count() : count);
  } else if (count > 0) {
    read(count);
  }
}

std::size_t Member::room() const {
  const queue::Queue::Load load = work_.queue->load();
  const std::size_t held =
      ledger_ ? ledger_->unacknowledged() + unsent_.size() + acknowledging_ : 0;
  const std::size_t bytes = ledger_ ? ledger_->bytes() : 0;
  if (work_.is_pipe() && load.untried > 0 && !load.busy_since &&
      (load.full || held >= max_unacknowledged / 2 || bytes >= max_bytes / 2)) {
    work_.queue->trigger();
  }
  if (!load.open || load.full || held >= max_unacknowledged || bytes >= max_bytes) return 0;
  if (work_.is_pipe()) return std::min(most_at_a_time, size_.count());
  const std::size_t wanted =
      load.per_item.count() == 0
          ? first_count
          : std::clamp<std::size_t>(static_cast<std::size_t>(work_at_a_time / load.per_item), 1,
                                    most_at_a_time);
  return load.untried >= wanted ? 0 : std::min(wanted, size_.count());
}

template <class Answer, class Body>
std::function<void(const Answer&)> Member::then(Body body) {
  reading_ = true;
  return [this, body, number = ledger_number_](const Answer& answer) {
    reading_ = false;
    if (ledger_ && number == ledger_number_) body(answer, *ledger_);
    attend();
  };
}

Membership::Failure Member::retry() {
  return [this](const Error& error) {
    reading_ = false;
    resting_ = true;
    if (!stopped_) warn(error);
  };
}

void Member::read(std::size_t count) {
  const auto block = std::clamp<std::chrono::milliseconds>(work_.claim_after / 4, 10ms, 1s);
  const auto body = [this](const Membership::Reading& reading, Ledger& ledger) {
    on_reading(reading, ledger);
  };
  membership_.read(connection_, cursor_.mark.id, block, count, then<Membership::Reading>(body),
                   retry());
}

void Member::on_reading(const Membership::Reading& reading, Ledger& ledger) {
  if (!reading.place) {
    rejoin();
    return;
  }
  const Page& page = reading.page;
  size_.observe(page.entries, page.at_end);
  note_older_copy(page);
  note_gap(*reading.place, page);
  const EntryId before =
      std::exchange(last_given_, page.entries.empty() ? page.after : page.entries.back().id());
  // A reply was lost or cut short, or a former holder read once more. What was missed is pending.
  if (work_.is_pipe() && page.after > before) {
    claim_from_ = before;
    return;
  }
  take(page.entries, ledger);
  intake_.hand_over();
}

// On one link, a group that goes back has been sent back with XGROUP SETID, to be read again.
void Member::note_older_copy(const Page& page) {
  const std::uint64_t link = connection_.link_number();
  if (std::exchange(link_, link) == link || page.after >= last_given_) return;
  report(Gap::Cause::reset, page.after);
  if (work_.is_pipe() && from_a_clock(last_given_)) {
    had_through_ = std::max(had_through_, last_given_);
  }
}

void Member::take(std::span<const Entry> entries, Ledger& ledger) {
  // What the ledger still has is acknowledged in its turn.
  for (; !entries.empty() && entries.front().id() <= had_through_; entries = entries.subspan(1)) {
    const EntryId id = entries.front().id();
    if (const auto oldest = ledger.oldest(); !oldest || id < *oldest) unsent_.push_back(id);
  }
  if (!entries.empty()) had_through_ = {};
  intake_.add(entries, ledger, poison_);
}

void Member::claim(std::size_t count) {
  const EntryId after = claim_from_.value_or(EntryId{});
  const auto body = [this, after](const Membership::Claim& claim, Ledger& ledger) {
    if (!claim.lost.empty()) report(Gap::Cause::trimmed, claim.lost.front().previous());
    unsent_.insert(unsent_.end(), claim.lost.begin(), claim.lost.end());
    claimed_ += std::ssize(claim.entries);
    size_.observe(claim.entries, false);
    take(claim.entries, ledger);
    claim_from_ = claim.more_after;
    last_given_ = std::max(last_given_, claim.more_after.value_or(EntryId{}));
    if (!claim_from_ || !work_.is_pipe()) intake_.hand_over();
  };
  membership_.claim(connection_, after, work_.is_pipe() ? 0ms : work_.claim_after, count,
                    then<Membership::Claim>(body), retry());
}

// The group has gone, and its pending entries with it.
void Member::rejoin() {
  const auto choose = [this](const StreamInfo& info) {
    if (contradicts(info, cursor_)) return start_of(info);
    return GroupPlace{.id = cursor_.mark.id, .count = cursor_.mark.count};
  };
  const auto on_joined = [this] {
    report(Gap::Cause::reset, cursor_.mark.id);
    reading_ = false;
    cursor_ = {};
    gap_told_at_.reset();
    last_given_ = had_through_ = {};
    step();
  };
  reading_ = true;
  membership_.join(connection_, choose, on_joined, retry());
}

void Member::note_gap(const GroupPlace& place, const Page& page) {
  // Redis's own count goes wrong once it has skipped trimmed entries, so ours is preferred. If
  // its count is too low, that can only cause a needless gap.
  Cursor from = cursor_;
  if (from.mark.id != place.id || !from.mark.counted())
    from.mark = {.id = place.id, .count = place.count};
  Verdict verdict = judge(from, page);
  if (verdict.rewound)
    verdict = judge({.mark = {.id = place.id, .basis = Mark::Basis::time}, .excused = from.excused},
                    page);
  cursor_ = verdict.next;
  // The group does not move over a gap until an entry follows it, so the same one is seen again.
  if (verdict.gap && std::exchange(gap_told_at_, place.id) != place.id) {
    report(verdict.gap->cause, place.id);
  }
}

void Member::report(Gap::Cause cause, EntryId after) {
  ++gaps_;
  around_.log.write(Level::error, "group gap", [&] {
    return "group " + quote(work_.group) + " missed records: gap in stream " +
           quote(membership_.key) + " after " + after.text() + ": " +
           std::string(Gap{.cause = cause}.explanation());
  });
}

}  // namespace fanhub
