#include "hub/exclusions.hpp"

#include <algorithm>

namespace fanhub {

bool Exclusions::contain(std::string_view topic, std::size_t stream, RecordId id,
                         bool retained) const {
  const auto covers = [&](const TopicStart& start) {
    // A dispatched record has no place in a stream. One that is new is after every start.
    const bool after = stream == no_stream ? !retained : !start.after[stream].has_passed(id);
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
