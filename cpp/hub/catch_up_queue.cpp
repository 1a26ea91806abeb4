#include "hub/catch_up_queue.hpp"

#include <algorithm>

namespace fanhub {

void CatchUpQueue::add(CatchUp& catch_up, bool asks) {
  if (!catch_up.by_place) {
    catch_up.by_place = by_place_[catch_up.stream].emplace(catch_up.cursor.mark.id, &catch_up);
  }
  if (asks && !catch_up.by_turn) catch_up.by_turn = by_turn_.insert(by_turn_.end(), &catch_up);
}

void CatchUpQueue::remove(CatchUp& catch_up) {
  if (catch_up.by_place) by_place_[catch_up.stream].erase(*catch_up.by_place);
  if (catch_up.by_turn) by_turn_.erase(*catch_up.by_turn);
  catch_up.by_place.reset();
  catch_up.by_turn.reset();
}

std::vector<CatchUp*> CatchUpQueue::take(std::size_t stream, EntryId from, EntryId to) {
  std::vector<CatchUp*> taken;
  auto& places = by_place_[stream];
  for (auto at = places.lower_bound(from); at != places.end() && at->first <= to; ++at) {
    taken.push_back(at->second);
  }
  for (CatchUp* const catch_up : taken) remove(*catch_up);
  return taken;
}

bool CatchUpQueue::has_turn(std::size_t stream) const {
  return std::ranges::find(by_turn_, stream, &CatchUp::stream) != by_turn_.end();
}

const CatchUp* CatchUpQueue::next(const std::function<bool(std::size_t stream)>& readable) {
  const auto longest = std::ranges::find_if(by_turn_, readable, &CatchUp::stream);
  if (longest == by_turn_.end()) return nullptr;
  const CatchUp* const furthest = by_place_[(*longest)->stream].begin()->second;
  sweep_ = !sweep_;
  return sweep_ && furthest->by_turn ? furthest : *longest;
}

}  // namespace fanhub
