#include "hub/selector.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace fanhub {

Selector::Selector(std::vector<std::string> exact, std::vector<std::string> prefixes) {
  std::ranges::sort(prefixes);
  for (std::string& prefix : prefixes) {
    if (!under_prefix(prefix)) prefixes_.push_back(std::move(prefix));
  }
  std::ranges::sort(exact);
  for (std::string& topic : exact) {
    if (!matches(topic)) exact_.push_back(std::move(topic));
  }
}

bool Selector::matches(std::string_view topic) const {
  return std::ranges::binary_search(exact_, topic, std::less{}) || under_prefix(topic);
}

bool Selector::under_prefix(std::string_view topic) const {
  // No prefix starts another, so only the last one that sorts before the topic can start it.
  const auto after = std::ranges::upper_bound(prefixes_, topic, std::less{});
  return after != prefixes_.begin() && topic.starts_with(*std::prev(after));
}

}  // namespace fanhub
