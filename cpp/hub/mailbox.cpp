#include "hub/mailbox.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

bool Mailbox::offer(std::span<const Slice> slices) {
  Lock held = lock();
  if (!backlog_.has_room()) return false;
  const bool was_ready = ready();
  backlog_.put(slices);
  if (!was_ready) announce(std::move(held));
  return true;
}

void Mailbox::edit(const std::function<void(Backlog&)>& change) {
  Lock held = lock();
  change(backlog_);
  announce(std::move(held));
}

void Mailbox::end(Ending why, const Position& scanned) {
  Lock held = lock();
  ended_ = true;
  last_position_ = scanned;
  // When the hub closes, what has arrived can still be taken.
  if (why == Ending::unsubscribed) stopped_ = true;
  release_if_done();
  announce(std::move(held));
}

std::optional<Slice> Mailbox::take(std::size_t most) {
  Lock held = lock();
  if (stopped_) return std::nullopt;
  std::optional<Slice> slice = backlog_.take(most);
  if (slice && in_hand_ && slice->run->stream != no_stream) {
    const std::size_t stream = slice->run->stream;
    if (std::ranges::none_of(*in_hand_, [stream](auto& hand) { return hand.stream == stream; })) {
      in_hand_->push_back(
          {.stream = stream, .mark = slice->start(), .in_order = slice->run->key.empty()});
    }
  }
  const bool resume = backlog_.progressed();
  held.unlock();
  if (resume) on_room_();
  return slice;
}

std::optional<Gap> Mailbox::take_gap() {
  const Lock held = lock();
  return stopped_ ? std::nullopt : backlog_.take_gap();
}

bool Mailbox::gap_is_next() const {
  const Lock held = lock();
  return !stopped_ && backlog_.next_gap() != nullptr;
}

void Mailbox::begin_work() {
  const Lock held = lock();
  if (in_hand_) {
    in_hand_->clear();
  } else {
    in_hand_.emplace();
  }
}

bool Mailbox::stop() {
  Lock held = lock();
  const bool left = !std::exchange(stopped_, true) && !backlog_.empty();
  release_if_done();
  announce(std::move(held));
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

std::optional<Position> Mailbox::known_position(std::size_t streams) const {
  const Mark none{.id = {}, .count = unknown_count - 1};
  Position known = position(Position(streams, none), false);
  if (std::ranges::count(known, none) > 0) return std::nullopt;
  return known;
}

Position Mailbox::position(Position scanned, bool undone) const {
  const Lock held = lock();
  Position position = std::move(scanned);
  if (ended_) position = last_position_;
  backlog_.hold_back(position);
  if (undone && in_hand_) {
    for (const auto& [stream, mark, in_order] : *in_hand_) {
      if (in_order || mark.id < position[stream].id) position[stream] = mark;
    }
  }
  return position;
}

}  // namespace fanhub
