#include "hub/mailbox.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

bool Mailbox::offer(std::span<const Slice> slices) {
  Lock held = lock();
  if (!backlog_.has_room()) return false;
  const bool was_ready = ready();
  backlog_.put(slices);
  if (!was_ready) wake_waiters(std::move(held));
  return true;
}

void Mailbox::edit(const std::function<void(Backlog&)>& change) {
  Lock held = lock();
  change(backlog_);
  wake_waiters(std::move(held));
}

void Mailbox::end(EndReason why, const Position& scanned) {
  Lock held = lock();
  ended_ = true;
  last_position_ = scanned;
  // When the hub closes, what has arrived can still be taken.
  backlog_.throttle({});
  if (why == EndReason::unsubscribed) stopped_ = true;
  release_if_done();
  wake_waiters(std::move(held));
  if (on_end_) on_end_();
}

std::optional<Slice> Mailbox::take(std::size_t most) {
  Lock held = lock();
  if (stopped_) return std::nullopt;
  const bool releases = backlog_.release_is_due();
  if (releases) backlog_.release(Clock::now());
  const Clock::time_point next_release = backlog_.release_at();
  std::optional<Slice> slice = backlog_.take(most);
  if (slice) resting_ = false;
  if (slice && worker_) {
    note_taken(slice->batch->stream, {.mark = slice->start(), .in_order = !slice->key});
  }
  const bool resume = backlog_.progressed();
  held.unlock();
  if (resume) on_room_();
  if (releases) on_release_(next_release);
  return slice;
}

std::optional<Gap> Mailbox::take_gap() {
  const Lock held = lock();
  const std::optional<Gap> gap = stopped_ ? std::nullopt : backlog_.take_gap();
  if (gap) resting_ = false;
  if (gap && worker_) note_taken(gap->stream, {.mark = gap->since, .in_order = true});
  return gap;
}

void Mailbox::note_taken(StreamTag stream, const InProgress& work) {
  if (stream == no_stream) return;
  InProgress& first = in_hand_.try_emplace(stream, work).first->second;
  if (!first.in_order && work.mark.precedes(first.mark)) first.mark = work.mark;
}

bool Mailbox::gap_is_next() const {
  const Lock held = lock();
  return !stopped_ && backlog_.next_gap() != nullptr;
}

void Mailbox::rest() {
  const Lock held = lock();
  resting_ = true;
}

bool Mailbox::is_idle() const {
  const Lock held = lock();
  return resting_ && (stopped_ || backlog_.empty());
}

void Mailbox::begin_work() {
  const Lock held = lock();
  worker_ = std::this_thread::get_id();
  if (!keeps_work_) in_hand_.clear();
}

void Mailbox::keep_work(bool keep) {
  const Lock held = lock();
  keeps_work_ = keep;
}

bool Mailbox::worked_here() const {
  const Lock held = lock();
  return worker_ == std::this_thread::get_id();
}

void Mailbox::release_place() {
  const Lock held = lock();
  place_released_ = true;
}

bool Mailbox::place_released() const {
  const Lock held = lock();
  return place_released_;
}

bool Mailbox::stop() {
  Lock held = lock();
  const bool left = !std::exchange(stopped_, true) && !backlog_.empty();
  release_if_done();
  wake_waiters(std::move(held));
  return left;
}

void Mailbox::release_if_done() {
  if (!stopped_ || !ended_) return;
  backlog_.hold_back(last_position_);
  backlog_.clear();
}

bool Mailbox::finished() const {
  const Lock held = lock();
  return stopped_ || (ended_ && backlog_.empty());
}

bool Mailbox::ended() const {
  const Lock held = lock();
  return ended_;
}

bool Mailbox::settled() const {
  const Lock held = lock();
  return ended_ && stopped_ && in_hand_.empty();
}

std::optional<Position> Mailbox::known_position(std::size_t streams) const {
  const bool had_ended = ended();
  Position known = position({}, false, streams);
  if (!had_ended && known.size() != streams) return std::nullopt;
  return known;
}

Position Mailbox::position(Position scanned, bool undone, std::size_t streams) const {
  const Lock held = lock();
  Position position = std::move(scanned);
  if (ended_) position = last_position_;
  backlog_.hold_back(position, streams);
  if (undone) {
    for (const auto& [stream, work] : in_hand_) {
      Mark& mark = position.try_emplace(stream, work.mark).first->second;
      if (work.in_order || work.mark.precedes(mark)) mark = work.mark;
    }
  }
  return position;
}

}  // namespace fanhub
