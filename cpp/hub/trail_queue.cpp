#include "hub/trail_queue.hpp"

#include <algorithm>

namespace fanhub {

void TrailQueue::add(Trail& trail, bool asks) {
  if (!trail.by_place) {
    trail.by_place = by_place_[trail.stream].emplace(trail.cursor.mark.id, &trail);
  }
  if (asks && !trail.by_turn) trail.by_turn = by_turn_.insert(by_turn_.end(), &trail);
}

void TrailQueue::remove(Trail& trail) {
  if (trail.by_place) by_place_[trail.stream].erase(*trail.by_place);
  if (trail.by_turn) by_turn_.erase(*trail.by_turn);
  trail.by_place.reset();
  trail.by_turn.reset();
}

std::vector<Trail*> TrailQueue::take(std::size_t stream, EntryId from, EntryId to) {
  std::vector<Trail*> taken;
  auto& places = by_place_[stream];
  for (auto at = places.lower_bound(from); at != places.end() && at->first <= to; ++at) {
    taken.push_back(at->second);
  }
  for (Trail* const trail : taken) remove(*trail);
  return taken;
}

bool TrailQueue::has_turn(std::size_t stream) const {
  return std::ranges::find(by_turn_, stream, &Trail::stream) != by_turn_.end();
}

const Trail* TrailQueue::next(const std::function<bool(std::size_t stream)>& readable) {
  const auto longest = std::ranges::find_if(by_turn_, readable, &Trail::stream);
  if (longest == by_turn_.end()) return nullptr;
  const Trail* const furthest = by_place_[(*longest)->stream].begin()->second;
  sweep_ = !sweep_;
  return sweep_ && furthest->by_turn ? furthest : *longest;
}

}  // namespace fanhub
