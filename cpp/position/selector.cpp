#include "position/selector.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace fanhub {
namespace {

void copy_under(const std::string& prefix, const std::vector<std::string>& sorted,
                std::vector<std::string>& out) {
  for (auto at = std::ranges::lower_bound(sorted, prefix);
       at != sorted.end() && at->starts_with(prefix); ++at) {
    out.push_back(*at);
  }
}

}  // namespace

Selector::Selector(std::vector<std::string> exact, std::vector<std::string> prefixes) {
  std::ranges::sort(prefixes);
  for (std::string& prefix : prefixes) {
    if (!under_prefix(prefix)) prefixes_.push_back(std::move(prefix));
  }
  if (!std::ranges::is_sorted(exact)) std::ranges::sort(exact);
  for (std::string& topic : exact) {
    const bool repeated = !exact_.empty() && exact_.back() == topic;
    if (!repeated && !under_prefix(topic)) exact_.push_back(std::move(topic));
  }
}

bool Selector::matches(std::string_view topic) const {
  return std::ranges::binary_search(exact_, topic, std::less{}) || under_prefix(topic);
}

std::string Selector::key() const {
  std::string key;
  for (const auto& [texts, kind] : {std::pair(&exact_, '='), std::pair(&prefixes_, '*')}) {
    for (const std::string& text : *texts) (key += std::to_string(text.size()) + kind) += text;
  }
  return key;
}

Selector Selector::operator&(const Selector& other) const {
  std::vector<std::string> exact;
  std::vector<std::string> prefixes;
  std::ranges::copy_if(exact_, std::back_inserter(exact),
                       [&](const std::string& topic) { return other.matches(topic); });
  for (const std::string& prefix : prefixes_) {
    if (other.under_prefix(prefix)) {
      prefixes.push_back(prefix);
    } else {
      copy_under(prefix, other.exact_, exact);
      copy_under(prefix, other.prefixes_, prefixes);
    }
  }
  return {std::move(exact), std::move(prefixes)};
}

Selector Selector::operator|(const Selector& other) const {
  std::vector<std::string> exact;
  std::vector<std::string> prefixes;
  std::ranges::merge(exact_, other.exact_, std::back_inserter(exact));
  std::ranges::merge(prefixes_, other.prefixes_, std::back_inserter(prefixes));
  return {std::move(exact), std::move(prefixes)};
}

bool Selector::under_prefix(std::string_view topic) const {
  // No prefix starts another, so only the last one that sorts before the topic can start it.
  const auto after = std::ranges::upper_bound(prefixes_, topic, std::less{});
  return after != prefixes_.begin() && topic.starts_with(*std::prev(after));
}

}  // namespace fanhub
