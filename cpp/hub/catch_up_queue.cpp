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
  if (catch_up.by_place) {
    const auto places = by_place_.find(catch_up.stream);
    places->second.erase(*catch_up.by_place);
    if (places->second.empty()) by_place_.erase(places);
  }
  if (catch_up.by_turn) by_turn_.erase(*catch_up.by_turn);
  catch_up.by_place.reset();
  catch_up.by_turn.reset();
}

std::vector<CatchUp*> CatchUpQueue::take(StreamTag stream, EntryId from, EntryId to) {
  std::vector<CatchUp*> taken;
  const auto found = by_place_.find(stream);
  if (found == by_place_.end()) return taken;
  const auto& places = found->second;
  for (auto at = places.lower_bound(from); at != places.end() && at->first <= to; ++at) {
    taken.push_back(at->second);
  }
  for (CatchUp* const catch_up : taken) remove(*catch_up);
  return taken;
}

bool CatchUpQueue::has_turn(StreamTag stream) const {
  return std::ranges::find(by_turn_, stream, &CatchUp::stream) != by_turn_.end();
}

const CatchUp* CatchUpQueue::next(const std::function<bool(StreamTag stream)>& readable) {
  const auto longest = std::ranges::find_if(by_turn_, readable, &CatchUp::stream);
  if (longest == by_turn_.end()) return nullptr;
  const CatchUp* const furthest = by_place_[(*longest)->stream].begin()->second;
  sweep_ = !sweep_;
  return sweep_ && furthest->by_turn ? furthest : *longest;
}

}  // namespace fanhub
