#include "hub/exclusions.hpp"

#include <algorithm>

namespace fanhub {

namespace {

template <class Choose>
void combine(TopicStart& start, const TopicStart& other, Choose choose) {
  for (const auto& [stream, mark] : other.marks) start.marks.try_emplace(stream, start.rest);
  for (auto& [stream, mark] : start.marks) mark = choose(mark, other.after(stream));
  start.rest = choose(start.rest, other.rest);
}

Mark earlier_of(const Mark& a, const Mark& b) { return b.precedes(a) ? b : a; }
Mark later_of(const Mark& a, const Mark& b) { return a.precedes(b) ? b : a; }

}  // namespace

TopicStart TopicStart::at(const Position& position, std::size_t topics) {
  if (position.size() <= std::max(4 * few_streams, topics)) return {.marks = position};
  TopicStart start;
  for (const auto& [stream, mark] : position) start.rest = later_of(start.rest, mark);
  return start;
}

void TopicStart::keep_earlier(const TopicStart& other) { combine(*this, other, earlier_of); }

void TopicStart::keep_later(const TopicStart& other) { combine(*this, other, later_of); }

bool Exclusions::contain(std::string_view topic, StreamTag stream, RecordId id,
                         bool retained) const {
  const auto covers = [&](const TopicStart& start) {
    // A dispatched record has no place in a stream. One that is new is after every start.
    const bool after = stream == no_stream ? !retained : !start.after(stream).has_passed(id);
    return after || (retained && start.snapshot);
  };
  if (const auto found = exact.find(topic); found != exact.end() && covers(*found->second)) {
    return true;
  }
  // Each step finds the longest prefix that is left, or shortens the topic to what may still match.
  for (auto at = prefixes.upper_bound(topic); at != prefixes.begin();) {
    const std::string& prefix = (--at)->first;
    const auto common =
        static_cast<std::size_t>(std::ranges::mismatch(prefix, topic).in1 - prefix.begin());
    if (common < prefix.size()) {
      at = prefixes.upper_bound(topic.substr(0, common));
    } else if (covers(*at->second)) {
      return true;
    }
  }
  return std::ranges::any_of(patterns, [&](const auto& each) {
    return covers(*each.second) && each.first.matches(topic);
  });
}

}  // namespace fanhub
