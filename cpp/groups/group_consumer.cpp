#include "groups/group_consumer.hpp"

#include <algorithm>
#include <utility>

#include "stream/linger.hpp"

namespace fanhub {

using namespace std::chrono_literals;
using stream::GroupCommands;

GroupConsumer::GroupConsumer(const ConsumerDependencies& dependencies,
                             const ConsumerOptions& options, const std::string& stream,
                             std::string name)
    : context_{dependencies,
               options,
               {.key = stream,
                .group = options.group,
                .consumer = std::move(name),
                .makes_stream = !dependencies.settings.streams.prefix}},
      reader_(options_, dependencies.settings, stream),
      connection_(dependencies.scheduler != nullptr
                      ? dependencies.scheduler->connection()
                      : own_connection_.emplace(dependencies.executor, dependencies.address)),
      timer_(dependencies.executor),
      linger_timer_(dependencies.executor) {}

void GroupConsumer::open(const std::optional<Mark>& since, const std::function<void()>& on_open,
                         const GroupCommands::Failure& on_error) {
  const auto on_joined = [this, on_open] {
    opened_ = true;
    tick();
    on_open();
  };
  commands_.join(connection_, std::bind_front(&GroupCursor::first_place, since), on_joined,
                 on_error);
}

void GroupConsumer::open_new() {
  opened_ = true;
  cursor_.expect_new_stream();
  tick();
}

void GroupConsumer::on_grown() {
  unread_ = true;
  stats_at_end_.reset();
  if (opened_) advance();
}

void GroupConsumer::on_ended(const EndedStream& ended, std::shared_ptr<Stats> last_stats) {
  end_ = ended;
  stats_at_end_ = std::move(last_stats);
}

bool GroupConsumer::see_to_end() {
  if (reading_ || closing_) return false;
  if (const auto ended = std::exchange(end_, std::nullopt)) {
    const bool was_gathering = is_gathering();
    claim_from_.reset();
    if (tracker_ && was_gathering) {
      ClaimReply last;
      last.cut_short = true;
      on_claimed(last, *tracker_);
    }
    const bool active = tracker_ && tracker_->valid();
    if (active && (!ended->whole || cursor_.id() < ended->last.id || was_gathering))
      cursor_.report(Gap::Cause::reset, cursor_.id());
    cursor_.expect_new_stream();
  }
  if (!stats_at_end_ || held() > 0 || !poison_.empty() || redrive_) return false;
  close(/*hands_on=*/true, std::exchange(stats_at_end_, nullptr));
  return true;
}

void GroupConsumer::tick() {
  if (closed_) return;
  resting_ = false;
  // Only a read shows that the group has been moved or destroyed.
  constexpr int ticks_between_reads = 8;
  if (++ticks_ % ticks_between_reads == 0) unread_ = true;
  check_for_hang();
  on_tick();
  trials_.retry();
  advance();
  if (closed_) return;
  // A worker's consumers have about a thousand ticks a second between them.
  const auto period =
      std::max<std::chrono::milliseconds>(250ms, 1ms * context_.streams.all().size());
  later(timer_, std::min(options_.claim_after / 8, period), &GroupConsumer::tick);
}

void GroupConsumer::later(Timer& timer, Clock::duration delay, void (GroupConsumer::*action)()) {
  after(timer, delay, [this, action, alive = std::weak_ptr(alive_)] {
    if (!alive.expired()) (this->*action)();
  });
}

// With a scheduler, the live reader sets the pace.
void GroupConsumer::linger() {
  const auto linger = context_.settings.linger;
  if (context_.scheduler != nullptr || linger == 0s) return;
  linger_until_ = Clock::now() + linger;
  later(linger_timer_, linger, &GroupConsumer::advance);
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

void GroupConsumer::begin_tracking(AckTracker::Mode mode) {
  tracker_.emplace(mode, context_.wake);
  ++tracker_number_;
  unread_ = true;
  poison_.clear();
  claim_from_ = EntryId{};
}

void GroupConsumer::end_tracking(const std::shared_ptr<void>& until_done) {
  tracker_.reset();
  trials_.call_off(until_done);
  if (redrive_) redrive_->remove_done(until_done);
  redrive_.reset();
  builder_.clear();
}

void GroupConsumer::advance() {
  if (context_.scheduler != nullptr && !reading_) context_.scheduler->finish(ticket_);
  if (closed_) return;
  // What is done meanwhile is acknowledged together, when the linger ends.
  const bool has_other_work = closing_ || !poison_.empty() || redrive_ || !redrive_calls_.empty();
  if (!has_other_work && Clock::now() < linger_until_) return;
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
  if (context_.scheduler == nullptr) {
    if (tracker_ && may_request()) request(options_.queue->load(), *tracker_);
  } else if (!see_to_end() && may_request()) {
    if (is_gathering()) {
      context_.scheduler->enter_first(ticket_);
    } else {
      context_.scheduler->enter(ticket_);
    }
  }
}

bool GroupConsumer::may_request() const {
  const bool has_cause =
      context_.scheduler == nullptr || ((unread_ || claim_from_) && !end_ && !stats_at_end_);
  return has_cause && !reading_ && !resting_ && !stopped_ && tracker_ && tracker_->valid() &&
         Clock::now() >= linger_until_;
}

ReadScheduler::Outcome GroupConsumer::take_turn() {
  if (!tracker_ || !may_request()) return ReadScheduler::Outcome::not_now;
  const queue::Queue::Load load = options_.queue->load();
  request(load, *tracker_);
  if (reading_) return ReadScheduler::Outcome::started;
  return is_gathering() || wants_more(load) ? ReadScheduler::Outcome::not_now
                                            : ReadScheduler::Outcome::no_room;
}

std::size_t GroupConsumer::held() const {
  return (tracker_ ? tracker_->unacknowledged() : 0) + unsent_.size() + acknowledging_;
}

bool GroupConsumer::wants_more(const queue::Queue::Load& load) const {
  return load.open && !load.full;
}

bool GroupConsumer::has_room(const queue::Queue::Load& load, const AckTracker& tracker) const {
  return wants_more(load) && held() < AckTracker::max_entries &&
         tracker.bytes() < AckTracker::max_bytes;
}

template <class Reply, class Body>
std::function<void(const Reply&)> GroupConsumer::then(Body body) {
  reading_ = true;
  return [this, body, number = tracker_number_](const Reply& reply) {
    reading_ = false;
    if (tracker_ && number == tracker_number_) body(reply, *tracker_);
    advance();
  };
}

GroupCommands::Failure GroupConsumer::retry() {
  return [this](const Error& error) {
    reading_ = false;
    resting_ = true;
    unread_ = true;
    if (context_.scheduler != nullptr) context_.scheduler->finish(ticket_);
    size_.observe(error);
    search_.note_failure(error);
    if (dynamic_cast<const redis::Unanswered*>(&error) != nullptr) on_unanswered();
    if (!stopped_) warn(error);
  };
}

void GroupConsumer::read(std::size_t count) {
  const auto block = context_.scheduler != nullptr ? 0ms
                                                   : std::clamp<std::chrono::milliseconds>(
                                                         options_.claim_after / 4, 10ms, 1s);
  if (!reader_.fitted() && !poison_.empty()) {
    reading_ = true;
    unread_ = false;
    const auto on_done = [this] {
      unread_ = unread_ || reader_.fitted() || !search_.at_end();
      reading_ = false;
      advance();
    };
    search_.step(connection_, poison_.front(), block, on_done, retry());
    return;
  }
  if (count == 0) return;
  const auto body = [this](const GroupCommands::ReadReply& reply, AckTracker& tracker) {
    if (!reply.place) {
      if (reply.page.info.exists || commands_.makes_stream) recreate_group();
      return;
    }
    size_.observe(reply.page, reply.place->count);
    if (reply.page.at_end && !reply.page.entries.empty() &&
        !stream::is_too_short_to_linger(reply.page))
      linger();
    on_read(reply.page, cursor_.note_read(*reply.place, reply.page, connection_.link_number()),
            tracker);
    unread_ = unread_ || !reply.page.at_end || (!reader_.fitted() && !poison_.empty());
  };
  unread_ = false;
  commands_.read(connection_, cursor_.id(), claim_from_ ? std::min(1ms, block) : block, count,
                 then<GroupCommands::ReadReply>(body), retry());
}

void GroupConsumer::claim(std::size_t count, std::optional<std::chrono::milliseconds> idle) {
  const auto body = [this](const ClaimReply& reply, AckTracker& tracker) {
    if (!reply.lost.empty()) cursor_.report(Gap::Cause::trimmed, reply.lost.front().previous());
    unsent_.insert(unsent_.end(), reply.lost.begin(), reply.lost.end());
    claimed_ += std::ranges::count_if(reply.pending, [&](const Pending& each) {
      return !is_own(each) && std::ranges::binary_search(reply.entries, each.id, {}, &Entry::id);
    });
    size_.observe(reply.entries, false);
    claim_from_ = reply.more_after;
    on_claimed(reply, tracker);
  };
  commands_.claim(connection_, claim_from_.value_or(EntryId{}), idle, count, then<ClaimReply>(body),
                  retry());
}

void GroupConsumer::recreate_group() {
  const auto on_joined = [this] {
    reading_ = false;
    unread_ = true;
    cursor_.note_recreated();
    on_group_recreated();
    advance();
  };
  reading_ = true;
  commands_.join(connection_, std::bind_front(&GroupCursor::place_after_loss, &cursor_), on_joined,
                 retry());
}

void GroupConsumer::redrive(std::shared_ptr<Redrive::Call> call) {
  if (stopped_) {
    call->error = Error(Fault::closed, "the worker is closed");
    return;
  }
  redrive_calls_.push_back(std::move(call));
  advance_redrive();
}

void GroupConsumer::advance_redrive() {
  if (!redrive_calls_.empty() && tracker_ && tracker_->valid() && may_redrive()) {
    Redrive& redrive = redrive_ ? *redrive_ : redrive_.emplace(context_, cursor_.progress);
    redrive.extend(valid_until_);
    for (auto& call : std::exchange(redrive_calls_, {})) redrive.add(std::move(call));
  }
  if (!redrive_) return;
  redrive_->advance();
  if (redrive_->idle()) redrive_.reset();
}

void GroupConsumer::acknowledge() {
  if (!may_acknowledge()) return;
  if (tracker_ && tracker_->valid()) tracker_->take_settled(unsent_);
  if (unsent_.empty() || (resting_ && !closed_)) return;

  const auto ids = std::make_shared<std::vector<EntryId>>(std::exchange(unsent_, {}));
  acknowledging_ += ids->size();
  const auto done = std::make_shared<std::optional<DoneRange>>(done_with(*ids));
  const auto on_done = [this, ids, done](std::span<const EntryId> pending) {
    acknowledging_ -= ids->size();
    acknowledged_ += std::ssize(*ids);
    for (const EntryId id : pending) {
      if (*done && !(*done)->except.contains(id) && !(tracker_ && tracker_->holds(id)))
        unsent_.push_back(id);
    }
    if (closed_) acknowledge();
    release();
    advance();
  };
  const auto on_error = [this, ids](const Error& error) {
    acknowledging_ -= ids->size();
    unsent_.insert(unsent_.end(), ids->begin(), ids->end());
    resting_ = true;
    if (closed_ && closing_) closing_->hand_on = false;
    release();
    warn(error);
  };
  commands_.acknowledge(context_.writer, *ids,
                        *done ? std::optional((*done)->before) : std::nullopt, on_done, on_error);
}

void GroupConsumer::dead_letter() {
  // Once the stream has ended, nothing will fit, and what is in hand is all that is left of it.
  const bool is_sure = reader_.fitted() || stats_at_end_;
  if (poison_.empty() || dead_lettering_ || resting_ || !is_sure) return;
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

void GroupConsumer::stop_reading() {
  stopped_ = true;
  const Error closed(Fault::closed, "the worker is closed");
  for (const auto& call : std::exchange(redrive_calls_, {})) call->error = closed;
  if (redrive_) redrive_->stop(closed);
  if (context_.scheduler != nullptr) context_.scheduler->withdraw(ticket_);
  if (own_connection_) own_connection_->close();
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
  linger_timer_.cancel();
  acknowledge();
  if (const std::size_t failing = tracker_ ? tracker_->failing() : 0; failing > 0) {
    context_.log.write(Level::warning, "left pending", [&] {
      return context_.name() +
             " leaves entries that fail pending in Redis: " + std::to_string(failing);
    });
  }
  end_tracking(closing_ ? closing_->last_stats : nullptr);
  // No write can begin now. One that is under way could overtake whoever took over.
  if (closing_ && options_.queue->load().busy_since) closing_->hand_on = false;
  options_.queue.reset();
  release();
}

// Only after the acknowledgements, which on a Cluster may be for another node than the lease.
void GroupConsumer::release() {
  if (!closed_ || !closing_ || acknowledging_ > 0) return;
  add_stats(*closing_->last_stats);
  if (closing_->hand_on) hand_on([until_done = closing_->last_stats] {});
  closing_.reset();
}

void GroupConsumer::warn(const Error& error) {
  if (!closed_) context_.warn(error);
}

void GroupConsumer::add_stats(Stats& stats) const {
  const auto add = std::bind_front(add_count, std::ref(stats));
  add("active", tracker_ && tracker_->valid() ? 1 : 0);
  add("pending", static_cast<std::int64_t>(held()));
  add("acknowledged", acknowledged_);
  add("claimed", claimed_);
  add("dead", dead_);
  add("gaps", cursor_.gaps());
  auto& error = stats["error"];
  if (const auto why = problem()) error = *why;
}

}  // namespace fanhub
