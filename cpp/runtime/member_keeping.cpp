// The half of Member that keeps its place in the group, and accounts for its entries.
#include <algorithm>
#include <utility>

#include "record/json_writer.hpp"
#include "runtime/member.hpp"

namespace fanhub {

using namespace std::chrono_literals;

Member::Member(const Surroundings& around, const Work& work, std::size_t stream)
    // A pipe's holders follow one another, so they share a name and leave no dead consumers.
    : context_{around,
               work,
               stream,
               {.key = around.settings.hub.streams[stream],
                .group = work.group,
                .consumer = work.is_pipe() ? "pipe" : work.member}},
      connection_(around.executor, around.address),
      reader_(work_, around.settings.hub, stream, KeyReader::Source::group),
      timer_(around.executor) {}

void Member::tick() {
  if (closed_) return;
  resting_ = false;
  check_for_hang();
  if (work_.is_pipe()) {
    renew_lease();
  } else {
    keep_entries();
  }
  trials_.retry();
  attend();
  if (closed_) return;
  after(timer_, std::min<std::chrono::milliseconds>(work_.claim_after / 8, 250ms),
        [this, alive = std::weak_ptr(alive_)] {
          if (!alive.expired()) tick();
        });
}

void Member::check_for_hang() {
  const auto now = Clock::now();
  const bool hung = now - work_.queue->load().busy_since.value_or(now) > work_.claim_after;
  if (std::exchange(hung_, hung) || !hung) return;
  context_.log.write(Level::error, "hung", [this] { return problem().value_or(""); });
}

std::optional<std::string> Member::problem() const {
  if (closed_) return std::nullopt;
  if (!hung_) return search_.problem();
  return context_.name() + " is stuck: its " + (work_.is_pipe() ? "queue's write" : "handler") +
         " has not returned within claim_after";
}

void Member::begin_ledger() {
  ledger_.emplace(work_.is_pipe() ? Ledger::Mode::in_order : Ledger::Mode::any_order,
                  context_.summon);
  ++ledger_number_;
  intake_.clear();
  poison_.clear();
  last_given_ = {};
  claim_from_ = EntryId{};
}

void Member::extend_ledger(queue::Time until) {
  valid_until_ = until;
  if (ledger_) ledger_->extend(until);
  if (redrive_) redrive_->extend(until);
}

void Member::end_lapsed_ledger(Ledger& ledger) {
  ledger.collect(poison_);
  // Poison that is tried again could overwrite a newer value, unless that is written again too.
  const auto first = std::ranges::min_element(poison_, {}, &Poison::id);
  progress_.note_lapse(ledger.held(),
                       first == poison_.end() ? std::nullopt : std::optional(first->id));
  ledger_.reset();
  trials_.call_off(nullptr);
  if (redrive_) redrive_->remove_done(nullptr);
  redrive_.reset();
  context_.log.write(Level::warning, "lease", [this] {
    return "the lease of " + context_.name() + " has lapsed; what was not written stays pending";
  });
}

void Member::renew_lease() {
  const auto now = Clock::now();
  if (ledger_ && !ledger_->valid()) end_lapsed_ledger(*ledger_);
  if (leasing_ || (ledger_ ? now < lease_at_ : stopped_)) return;
  leasing_ = true;
  const auto on_answer = [this, now](bool ours) {
    leasing_ = false;
    if (closed_ || !ours || (ledger_ && !ledger_->valid())) {
      extend_ledger({});
      orders_.clear();
      return;
    }
    if (!ledger_) begin_ledger();
    // Counted from the asking, and cut short, so that a write begun at the last moment can end.
    extend_ledger(now + (work_.claim_after * 3 / 4));
    lease_at_ = now + (work_.claim_after / 8);
    attend();
  };
  membership_.lease(context_.writer, work_.member, work_.claim_after, on_answer,
                    [this](const Error& error) {
                      leasing_ = false;
                      for (const auto& order : std::exchange(orders_, {})) order->error = error;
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
  membership_.remove_idle(context_.writer, 10 * work_.claim_after);
  // A member whose handler hangs is as good as dead.
  if (const auto held = ledger_->held(); !held.empty() && !hung_)
    membership_.keep(context_.writer, held);
}

void Member::attend() {
  if (closed_) return;
  if (ledger_) trials_.add(ledger_->collect(poison_));
  attend_redrive();
  bury();
  if (closing_ && !burying_) {
    finish_closing();
    return;
  }
  if (acknowledging_ == 0) acknowledge();
  // A trial may end the process, so dead letters go first.
  if (!burying_) trials_.write();
  step();
}

void Member::redrive(std::shared_ptr<Redrive::Order> order) {
  if (stopped_) {
    order->error = Error(Fault::closed, "the worker is closed");
    return;
  }
  orders_.push_back(std::move(order));
  attend_redrive();
}

void Member::attend_redrive() {
  // What a pipe has yet to claim may be older than a dead letter of the same key.
  const bool claiming = work_.is_pipe() && claim_from_;
  if (!orders_.empty() && ledger_ && ledger_->valid() && !claiming) {
    Redrive& redrive = redrive_ ? *redrive_ : redrive_.emplace(context_, progress_);
    redrive.extend(valid_until_);
    for (auto& order : std::exchange(orders_, {})) redrive.add(std::move(order));
  }
  if (!redrive_) return;
  redrive_->attend();
  if (redrive_->idle()) redrive_.reset();
}

void Member::acknowledge() {
  // Poison is pending until it is a dead letter. If a newer value of its key were acknowledged
  // first, a pipe's next holder would write the poison last.
  if (work_.is_pipe() && !poison_.empty()) return;
  if (!closed_ && Clock::now() < acknowledge_at_) return;
  if (ledger_ && ledger_->valid()) ledger_->take_settled(unsent_);
  if (unsent_.empty() || (resting_ && !closed_)) return;
  const auto ids = std::make_shared<std::vector<EntryId>>(std::exchange(unsent_, {}));
  acknowledging_ += ids->size();
  // A replica that was behind has not heard of some acknowledgements. A pipe's next holder would
  // write those entries again, over newer ones.
  std::optional<EntryId> done_before;
  const auto aside = std::make_shared<Ledger::Ids>();
  if (work_.is_pipe() && ledger_ && !claim_from_) {
    const EntryId last = std::min(std::ranges::max(*ids), last_given_);
    done_before = std::min(last, ledger_->oldest().value_or(last));
    *aside = ledger_->aside();
    // Redis lists all that are set aside each time, so with many it is asked less often.
    if (aside->size() > 1000) acknowledge_at_ = Clock::now() + (aside->size() * 10us);
  }
  const auto on_done = [this, ids, aside](std::span<const EntryId> pending) {
    acknowledging_ -= ids->size();
    acknowledged_ += std::ssize(*ids);
    for (const EntryId id : pending) {
      if (!aside->contains(id) && !(ledger_ && ledger_->holds(id))) unsent_.push_back(id);
    }
    if (closed_) acknowledge();
    hand_on();
    attend();
  };
  const auto on_error = [this, ids](const Error& error) {
    acknowledging_ -= ids->size();
    unsent_.insert(unsent_.end(), ids->begin(), ids->end());
    resting_ = true;
    if (closed_ && closing_) closing_->hand_on = false;
    hand_on();
    warn(error);
  };
  membership_.acknowledge(context_.writer, *ids, done_before, on_done, on_error);
}

void Member::bury() {
  if (poison_.empty() || burying_ || resting_ || !reader_.fitted()) return;
  burying_ = true;
  const Poison& poison = poison_.front();
  const auto on_done = [this, id = poison.id, reason = poison.reason, number = ledger_number_] {
    burying_ = false;
    ++dead_;
    context_.log.write(Level::error, "dead letter", [&] {
      return "moved entry " + id.text() + " to " + quote(membership_.dead_key()) + ": " + reason;
    });
    if (number == ledger_number_) {
      poison_.pop_front();
      if (ledger_) ledger_->settle(id);
    }
    attend();
  };
  membership_.bury(context_.writer, poison.id, poison.reason, poison.json, on_done,
                   [this](const Error& error) {
                     burying_ = false;
                     resting_ = true;
                     warn(error);
                     attend();
                   });
}

void Member::close(bool hands_on, std::shared_ptr<Figures> last_stats) {
  if (closed_ || closing_) {
    add_stats(*last_stats);
    return;
  }
  stop_reading();
  closing_ = {.hand_on = hands_on, .last_stats = std::move(last_stats)};
  attend();
}

void Member::finish_closing() {
  closed_ = true;
  timer_.cancel();
  acknowledge();
  if (const std::size_t failing = ledger_ ? ledger_->failing() : 0; failing > 0) {
    context_.log.write(Level::warning, "left pending", [&] {
      return context_.name() +
             " leaves entries that fail pending in Redis: " + std::to_string(failing);
    });
  }
  ledger_.reset();
  const std::shared_ptr<void> until_done = closing_ ? closing_->last_stats : nullptr;
  trials_.call_off(until_done);
  if (redrive_) redrive_->remove_done(until_done);
  redrive_.reset();
  intake_.clear();
  // No write can begin now. One that is under way could overtake whoever took over.
  if (closing_ && work_.queue->load().busy_since) closing_->hand_on = false;
  work_.queue.reset();
  hand_on();
}

// Only after the acknowledgements, which on a Cluster may be for another node than the lease.
void Member::hand_on() {
  if (!closed_ || !closing_ || acknowledging_ > 0) return;
  add_stats(*closing_->last_stats);
  const auto on_done = [until_done = closing_->last_stats] {};
  if (closing_->hand_on && work_.is_pipe()) {
    membership_.end_lease(context_.writer, work_.member, on_done);
  } else if (closing_->hand_on) {
    membership_.leave(context_.writer, on_done);
  }
  closing_.reset();
}

void Member::warn(const Error& error) {
  if (!closed_) context_.warn(error);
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
  auto& error = figures["error"];
  if (const auto why = problem()) error = *why;
}

}  // namespace fanhub
