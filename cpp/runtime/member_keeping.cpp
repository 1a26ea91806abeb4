// The half of Member that keeps its place in the group, and accounts for its entries.
#include <algorithm>
#include <utility>

#include "record/json_writer.hpp"
#include "runtime/member.hpp"

namespace fanhub {

using namespace std::chrono_literals;

Member::Member(const Surroundings& around, Work work, std::size_t stream)
    : around_(around),
      work_(std::move(work)),
      stream_(stream),
      // A pipe's holders follow one another, so they share a name and leave no dead consumers.
      membership_{.key = around.settings.hub.streams[stream],
                  .group = work_.group,
                  .consumer = work_.is_pipe() ? "pipe" : work_.member},
      connection_(around.executor, around.address),
      intake_(work_, around.settings.hub, stream),
      timer_(around.executor) {}

void Member::tick() {
  if (closed_) return;
  resting_ = false;
  if (work_.is_pipe()) {
    renew_lease();
  } else {
    keep_entries();
  }
  attend();
  if (closed_) return;
  after(timer_, std::min<std::chrono::milliseconds>(work_.claim_after / 8, 250ms),
        [this, alive = std::weak_ptr(alive_)] {
          if (!alive.expired()) tick();
        });
}

void Member::begin_ledger() {
  ledger_.emplace(work_.is_pipe(), around_.summon);
  ++ledger_number_;
  intake_.clear();
  poison_.clear();
  last_given_ = had_through_ = {};
  claim_from_ = EntryId{};
}

void Member::renew_lease() {
  const auto now = Clock::now();
  if (ledger_ && !ledger_->valid()) {
    ledger_.reset();
    around_.log.write(Level::warning, "lease", [this] {
      return "the lease of group " + quote(work_.group) +
             " has lapsed; what was not written stays pending";
    });
  }
  if (leasing_ || (ledger_ ? now < lease_at_ : stopped_)) return;
  leasing_ = true;
  const auto on_answer = [this, now](bool ours) {
    leasing_ = false;
    if (closed_ || !ours || (ledger_ && !ledger_->valid())) {
      if (ledger_) ledger_->extend({});
      return;
    }
    if (!ledger_) begin_ledger();
    // Counted from the asking, and cut short, so that a write begun at the last moment can end.
    if (ledger_) ledger_->extend(now + (work_.claim_after * 3 / 4));
    lease_at_ = now + (work_.claim_after / 8);
    step();
  };
  membership_.lease(around_.writer, work_.member, work_.claim_after, on_answer,
                    [this](const Error& error) {
                      leasing_ = false;
                      warn(error);
                    });
}

void Member::keep_entries() {
  const auto now = Clock::now();
  if (!claim_from_ && now >= claim_at_) {
    claim_from_ = EntryId{};
    claim_at_ = now + std::min<std::chrono::milliseconds>(work_.claim_after / 4, 1s);
  }
  if (now < keep_at_ || !ledger_) return;
  keep_at_ = now + (work_.claim_after / 3);
  membership_.remove_idle(around_.writer, 10 * work_.claim_after);
  // A member whose handler hangs is as good as dead.
  const bool hangs = now - work_.queue->load().busy_since.value_or(now) > work_.claim_after;
  if (const auto held = ledger_->held(); !held.empty() && !hangs)
    membership_.keep(around_.writer, held);
}

void Member::attend() {
  if (closed_) return;
  if (ledger_) ledger_->collect(poison_);
  bury();
  if (closing_ && !burying_) {
    finish_closing();
    return;
  }
  if (acknowledging_ == 0) acknowledge();
  step();
}

void Member::acknowledge() {
  if (ledger_ && ledger_->valid()) ledger_->take_settled(unsent_);
  if (unsent_.empty() || (resting_ && !closed_)) return;
  const auto ids = std::make_shared<std::vector<EntryId>>(std::exchange(unsent_, {}));
  acknowledging_ += ids->size();
  // A replica that was behind has not heard of some acknowledgements. A pipe's next holder would
  // write those entries again, over newer ones.
  std::optional<EntryId> done_before;
  if (work_.is_pipe() && ledger_ && !claim_from_) {
    const EntryId first = std::ranges::min(*ids);
    done_before = std::min(first, ledger_->oldest().value_or(first));
  }
  const auto on_done = [this, ids](std::span<const EntryId> forgotten) {
    acknowledging_ -= ids->size();
    acknowledged_ += std::ssize(*ids);
    unsent_.insert(unsent_.end(), forgotten.begin(), forgotten.end());
    if (closed_) acknowledge();
    hand_on();
    attend();
  };
  const auto on_error = [this, ids](const Error& error) {
    acknowledging_ -= ids->size();
    unsent_.insert(unsent_.end(), ids->begin(), ids->end());
    resting_ = true;
    if (closed_) closing_.reset();
    warn(error);
  };
  membership_.acknowledge(around_.writer, *ids, done_before, on_done, on_error);
}

void Member::bury() {
  if (poison_.empty() || burying_ || resting_) return;
  burying_ = true;
  const Poison& poison = poison_.front();
  const auto on_done = [this, id = poison.id, reason = poison.reason, number = ledger_number_] {
    burying_ = false;
    ++dead_;
    around_.log.write(Level::error, "dead letter", [&] {
      return "moved entry " + id.text() + " to " + quote(membership_.dead_key()) + ": " + reason;
    });
    if (number == ledger_number_) {
      poison_.pop_front();
      if (ledger_) ledger_->settle(id);
    }
    attend();
  };
  membership_.bury(around_.writer, poison.id, poison.reason, poison.json, on_done,
                   [this](const Error& error) {
                     burying_ = false;
                     resting_ = true;
                     warn(error);
                     attend();
                   });
}

void Member::close(bool hands_on, std::shared_ptr<void> until_done) {
  if (closed_) return;
  stop_reading();
  closing_ = {.hand_on = hands_on, .until_done = std::move(until_done)};
  attend();
}

void Member::finish_closing() {
  closed_ = true;
  timer_.cancel();
  acknowledge();
  ledger_.reset();
  intake_.clear();
  // No write can begin now. One that is under way could overtake whoever took over.
  if (closing_ && work_.queue->load().busy_since) closing_->hand_on = false;
  work_.queue.reset();
  hand_on();
}

// Only after the acknowledgements, which on a Cluster may be for another node than the lease.
void Member::hand_on() {
  if (!closed_ || !closing_ || acknowledging_ > 0) return;
  const auto on_done = [until_done = closing_->until_done] {};
  if (closing_->hand_on && work_.is_pipe()) {
    membership_.end_lease(around_.writer, work_.member, on_done);
  } else if (closing_->hand_on) {
    membership_.leave(around_.writer, on_done);
  }
  closing_.reset();
}

void Member::warn(const Error& error) {
  if (closed_) return;
  around_.log.write(Level::warning, "group", [&] {
    return "group " + quote(work_.group) + ": " + error.what() + "; retrying";
  });
}

void Member::add_stats(Figures& figures) const {
  const auto add = [&figures](const char* name, std::int64_t number) {
    std::get<std::int64_t>(figures.try_emplace(name, std::int64_t{0}).first->second) += number;
  };
  const std::size_t held =
      (ledger_ ? ledger_->unacknowledged() : 0) + unsent_.size() + acknowledging_;
  add("active", ledger_ && ledger_->valid() ? 1 : 0);
  add("pending", static_cast<std::int64_t>(held));
  add("acknowledged", acknowledged_);
  add("claimed", claimed_);
  add("dead", dead_);
  add("gaps", gaps_);
}

}  // namespace fanhub
