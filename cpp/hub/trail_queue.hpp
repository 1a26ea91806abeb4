#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <vector>

#include "hub/subscriber.hpp"

namespace fanhub {

/// The trails that have room for more, and whose turn it is to have a page read.
/// A trail's cursor must not change while it is here.
class TrailQueue {
 public:
  explicit TrailQueue(std::size_t streams) : by_place_(streams) {}

  /// One that does not ask for a page is only found by `take`.
  void add(Trail& trail, bool asks);
  void remove(Trail& trail);
  /// Removes and returns the trails that stand between the two ids, inclusive.
  std::vector<Trail*> take(std::size_t stream, EntryId from, EntryId to);
  /// Whether a trail asks for a page of this stream.
  [[nodiscard]] bool has_turn(std::size_t stream) const;
  /// Turns alternate between the trail that has waited longest, so that nobody starves, and the
  /// one furthest back, whose pages sweep up everyone that they pass.
  const Trail* next(const std::function<bool(std::size_t stream)>& readable);

 private:
  std::vector<std::multimap<EntryId, Trail*>> by_place_;
  std::list<Trail*> by_turn_;
  bool sweep_ = false;
};

}  // namespace fanhub
