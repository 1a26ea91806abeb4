// The half of GroupConsumer that keeps its place in the group, and accounts for its entries.
#include <algorithm>
#include <utility>

#include "groups/group_consumer.hpp"
#include "record/quote.hpp"

namespace fanhub {

using namespace std::chrono_literals;

GroupConsumer::GroupConsumer(const ConsumerDependencies& dependencies,
                             const ConsumerOptions& options, std::size_t stream)
    // A pipe's holders follow one another, so they share a name and leave no dead consumers.
    : context_{dependencies,
               options,
               stream,
               {.key = dependencies.settings.streams[stream],
                .group = options.group,
                .consumer = options.is_pipe() ? "pipe" : options.name}},
      connection_(dependencies.executor, dependencies.address),
      reader_(options_, dependencies.settings, stream, KeyReader::Origin::group),
      timer_(dependencies.executor) {}

void GroupConsumer::tick() {
  if (closed_) return;
  resting_ = false;
  check_for_hang();
  if (options_.is_pipe()) {
    renew_lease();
  } else {
    keep_entries();
  }
  trials_.retry();
  advance();
  if (closed_) return;
  after(timer_, std::min<std::chrono::milliseconds>(options_.claim_after / 8, 250ms),
        [this, alive = std::weak_ptr(alive_)] {
          if (!alive.expired()) tick();
        });
}

void GroupConsumer::check_for_hang() {
  const auto now = Clock::now();
  const bool hung = now - options_.queue->load().busy_since.value_or(now) > options_.claim_after;
  if (std::exchange(hung_, hung) || !hung) return;
  context_.log.write(Level::error, "hung", [this] { return problem().value_or(""); });
}

std::optional<std::string> GroupConsumer::problem() const {
  if (closed_) return std::nullopt;
  if (!hung_) return search_.problem();
  return context_.name() + " is stuck: its " + (options_.is_pipe() ? "queue's write" : "handler") +
         " has not returned within claim_after";
}

void GroupConsumer::begin_tracker() {
  tracker_.emplace(options_.is_pipe() ? AckTracker::Mode::in_order : AckTracker::Mode::any_order,
                   context_.wake);
  ++tracker_number_;
  builder_.clear();
  poison_.clear();
  last_given_ = {};
  claim_from_ = EntryId{};
}

void GroupConsumer::extend_tracker(queue::Time until) {
  valid_until_ = until;
  if (tracker_) tracker_->extend(until);
  if (redrive_) redrive_->extend(until);
}

void GroupConsumer::end_lapsed_tracker(AckTracker& tracker) {
  tracker.collect(poison_);
  // Poison that is tried again could overwrite a newer value, unless that is written again too.
  const auto first = std::ranges::min_element(poison_, {}, &Poison::id);
  progress_.note_lapse(tracker.held(),
                       first == poison_.end() ? std::nullopt : std::optional(first->id));
  tracker_.reset();
  trials_.call_off(nullptr);
  if (redrive_) redrive_->remove_done(nullptr);
  redrive_.reset();
  context_.log.write(Level::warning, "lease", [this] {
    return "the lease of " + context_.name() + " has lapsed; what was not written stays pending";
  });
}

void GroupConsumer::renew_lease() {
  const auto now = Clock::now();
  if (tracker_ && !tracker_->valid()) end_lapsed_tracker(*tracker_);
  if (leasing_ || (tracker_ ? now < lease_at_ : stopped_)) return;
  leasing_ = true;
  const auto on_answer = [this, now](bool ours) {
    leasing_ = false;
    if (closed_ || !ours || (tracker_ && !tracker_->valid())) {
      extend_tracker({});
      calls_.clear();
      return;
    }
    if (!tracker_) begin_tracker();
    // Counted from the asking, and cut short, so that a write begun at the last moment can end.
    extend_tracker(now + (options_.claim_after * 3 / 4));
    lease_at_ = now + (options_.claim_after / 8);
    advance();
  };
  commands_.lease(context_.writer, options_.name, options_.claim_after, on_answer,
                  [this](const Error& error) {
                    leasing_ = false;
                    for (const auto& call : std::exchange(calls_, {})) call->error = error;
                    warn(error);
                  });
}

void GroupConsumer::keep_entries() {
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

void GroupConsumer::advance() {
  if (closed_) return;
  if (tracker_) trials_.add(tracker_->collect(poison_));
  advance_redrive();
  dead_letter();
  if (closing_ && !dead_lettering_) {
    finish_closing();
    return;
  }
  if (acknowledging_ == 0) acknowledge();
  // A trial may end the process, so dead letters go first.
  if (!dead_lettering_) trials_.write();
  step();
}

void GroupConsumer::redrive(std::shared_ptr<Redrive::Call> call) {
  if (stopped_) {
    call->error = Error(Fault::closed, "the worker is closed");
    return;
  }
  calls_.push_back(std::move(call));
  advance_redrive();
}

void GroupConsumer::advance_redrive() {
  // What a pipe has yet to claim may be older than a dead letter of the same key.
  const bool claiming = options_.is_pipe() && claim_from_;
  if (!calls_.empty() && tracker_ && tracker_->valid() && !claiming) {
    Redrive& redrive = redrive_ ? *redrive_ : redrive_.emplace(context_, progress_);
    redrive.extend(valid_until_);
    for (auto& call : std::exchange(calls_, {})) redrive.add(std::move(call));
  }
  if (!redrive_) return;
  redrive_->advance();
  if (redrive_->idle()) redrive_.reset();
}

void GroupConsumer::acknowledge() {
  // Poison is pending until it is a dead letter. If a newer value of its key were acknowledged
  // first, a pipe's next holder would write the poison last.
  if (options_.is_pipe() && !poison_.empty()) return;
  if (!closed_ && Clock::now() < acknowledge_at_) return;
  if (tracker_ && tracker_->valid()) tracker_->take_settled(unsent_);
  if (unsent_.empty() || (resting_ && !closed_)) return;
  const auto ids = std::make_shared<std::vector<EntryId>>(std::exchange(unsent_, {}));
  acknowledging_ += ids->size();
  // A replica that was behind has not heard of some acknowledgements. A pipe's next holder would
  // write those entries again, over newer ones.
  std::optional<EntryId> done_before;
  const auto aside = std::make_shared<AckTracker::Ids>();
  if (options_.is_pipe() && tracker_ && !claim_from_) {
    const EntryId last = std::min(std::ranges::max(*ids), last_given_);
    done_before = std::min(last, tracker_->oldest().value_or(last));
    *aside = tracker_->aside();
    // Redis lists all that are set aside each time, so with many it is asked less often.
    if (aside->size() > 1000) acknowledge_at_ = Clock::now() + (aside->size() * 10us);
  }
  const auto on_done = [this, ids, aside](std::span<const EntryId> pending) {
    acknowledging_ -= ids->size();
    acknowledged_ += std::ssize(*ids);
    for (const EntryId id : pending) {
      if (!aside->contains(id) && !(tracker_ && tracker_->holds(id))) unsent_.push_back(id);
    }
    if (closed_) acknowledge();
    hand_on();
    advance();
  };
  const auto on_error = [this, ids](const Error& error) {
    acknowledging_ -= ids->size();
    unsent_.insert(unsent_.end(), ids->begin(), ids->end());
    resting_ = true;
    if (closed_ && closing_) closing_->hand_on = false;
    hand_on();
    warn(error);
  };
  commands_.acknowledge(context_.writer, *ids, done_before, on_done, on_error);
}

void GroupConsumer::dead_letter() {
  if (poison_.empty() || dead_lettering_ || resting_ || !reader_.fitted()) return;
  dead_lettering_ = true;
  const Poison& poison = poison_.front();
  const auto on_done = [this, id = poison.id, reason = poison.reason, number = tracker_number_] {
    dead_lettering_ = false;
    ++dead_;
    context_.log.write(Level::error, "dead letter", [&] {
      return "moved entry " + id.text() + " to " + quote(commands_.dead_key()) + ": " + reason;
    });
    if (number == tracker_number_) {
      poison_.pop_front();
      if (tracker_) tracker_->settle(id);
    }
    advance();
  };
  commands_.dead_letter(context_.writer, poison.id, poison.reason, poison.json, on_done,
                        [this](const Error& error) {
                          dead_lettering_ = false;
                          resting_ = true;
                          warn(error);
                          advance();
                        });
}

void GroupConsumer::close(bool hands_on, std::shared_ptr<Stats> last_stats) {
  if (closed_ || closing_) {
    add_stats(*last_stats);
    return;
  }
  stop_reading();
  closing_ = {.hand_on = hands_on, .last_stats = std::move(last_stats)};
  advance();
}

void GroupConsumer::finish_closing() {
  closed_ = true;
  timer_.cancel();
  acknowledge();
  if (const std::size_t failing = tracker_ ? tracker_->failing() : 0; failing > 0) {
    context_.log.write(Level::warning, "left pending", [&] {
      return context_.name() +
             " leaves entries that fail pending in Redis: " + std::to_string(failing);
    });
  }
  tracker_.reset();
  const std::shared_ptr<void> until_done = closing_ ? closing_->last_stats : nullptr;
  trials_.call_off(until_done);
  if (redrive_) redrive_->remove_done(until_done);
  redrive_.reset();
  builder_.clear();
  // No write can begin now. One that is under way could overtake whoever took over.
  if (closing_ && options_.queue->load().busy_since) closing_->hand_on = false;
  options_.queue.reset();
  hand_on();
}

// Only after the acknowledgements, which on a Cluster may be for another node than the lease.
void GroupConsumer::hand_on() {
  if (!closed_ || !closing_ || acknowledging_ > 0) return;
  add_stats(*closing_->last_stats);
  const auto on_done = [until_done = closing_->last_stats] {};
  if (closing_->hand_on && options_.is_pipe()) {
    commands_.end_lease(context_.writer, options_.name, on_done);
  } else if (closing_->hand_on) {
    commands_.leave(context_.writer, on_done);
  }
  closing_.reset();
}

void GroupConsumer::warn(const Error& error) {
  if (!closed_) context_.warn(error);
}

void GroupConsumer::add_stats(Stats& stats) const {
  const auto add = [&stats](const char* name, std::int64_t number) {
    std::get<std::int64_t>(stats.try_emplace(name, std::int64_t{0}).first->second) += number;
  };
  const std::size_t held =
      (tracker_ ? tracker_->unacknowledged() : 0) + unsent_.size() + acknowledging_;
  add("active", tracker_ && tracker_->valid() ? 1 : 0);
  add("pending", static_cast<std::int64_t>(held));
  add("acknowledged", acknowledged_);
  add("claimed", claimed_);
  add("dead", dead_);
  add("gaps", gaps_);
  auto& error = stats["error"];
  if (const auto why = problem()) error = *why;
}

}  // namespace fanhub
