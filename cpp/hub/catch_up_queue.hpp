#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <vector>

#include "hub/subscriber.hpp"

namespace fanhub {

/// The catch-ups that have room for more, and whose turn it is to have a page read.
/// A catch-up's cursor must not change while it is here.
class CatchUpQueue {
 public:
  /// One that does not ask for a page is only found by `take`.
  void add(CatchUp& catch_up, bool asks);
  void remove(CatchUp& catch_up);
  /// Removes and returns the catch-ups that stand between the two ids, inclusive.
  std::vector<CatchUp*> take(StreamTag stream, EntryId from, EntryId to);
  /// Whether a catch-up asks for a page of this stream.
  [[nodiscard]] bool has_turn(StreamTag stream) const;
  /// Turns alternate between the catch-up that has waited longest, so that nobody starves, and the
  /// one furthest back, whose pages sweep up everyone that they pass.
  const CatchUp* next(const std::function<bool(StreamTag stream)>& readable);

 private:
  std::map<StreamTag, std::multimap<EntryId, CatchUp*>> by_place_;
  std::list<CatchUp*> by_turn_;
  bool sweep_ = false;
};

}  // namespace fanhub
