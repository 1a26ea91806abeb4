#include "position/selector.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace fanhub {
namespace {

/// The part of a sorted list that starts with the prefix.
auto starting_with(const std::string& prefix, const std::vector<std::string>& sorted) {
  const auto first = std::ranges::lower_bound(sorted, prefix);
  const auto has_it = [&](const std::string& text) { return text.starts_with(prefix); };
  return std::ranges::subrange(first, std::partition_point(first, sorted.end(), has_it));
}

/// Appends the topic and the prefix that make up the pattern, if such do. Those are quicker to
/// find.
bool simplify(const Pattern& pattern, std::vector<std::string>& exact,
              std::vector<std::string>& prefixes) {
  const auto wild = std::ranges::find_if(pattern.levels, &Pattern::Level::is_start);
  if (wild == pattern.levels.end()) {
    exact.push_back(pattern.start());
    if (pattern.open) prefixes.push_back(pattern.start() + '/');
    return true;
  }
  const bool is_prefix = wild + 1 == pattern.levels.end() && pattern.open && !pattern.hides_dollar;
  if (is_prefix) prefixes.push_back(pattern.start());
  return is_prefix;
}

}  // namespace

Selector::Selector(std::vector<std::string> exact, std::vector<std::string> prefixes,
                   std::vector<Pattern> patterns)
    : patterns_(std::move(patterns)) {
  std::erase_if(patterns_, [&](const Pattern& each) { return simplify(each, exact, prefixes); });
  std::ranges::sort(prefixes);
  for (std::string& prefix : prefixes) {
    if (!under_prefix(prefix)) prefixes_.push_back(std::move(prefix));
  }
  if (!std::ranges::is_sorted(exact)) std::ranges::sort(exact);
  for (std::string& topic : exact) {
    const bool repeated = !exact_.empty() && exact_.back() == topic;
    if (!repeated && !under_prefix(topic)) exact_.push_back(std::move(topic));
  }
  std::erase_if(patterns_, [this](const Pattern& each) { return under_prefix(each.start()); });
  std::ranges::sort(patterns_);
  patterns_.erase(std::ranges::unique(patterns_).begin(), patterns_.end());
}

bool Selector::matches(std::string_view topic) const {
  return std::ranges::binary_search(exact_, topic, std::less{}) || under_prefix(topic) ||
         std::ranges::any_of(patterns_,
                             [topic](const Pattern& each) { return each.matches(topic); });
}

std::string Selector::key() const {
  std::string key;
  for (const auto& [texts, kind] : {std::pair(&exact_, '='), std::pair(&prefixes_, '*')}) {
    for (const std::string& text : *texts) (key += std::to_string(text.size()) + kind) += text;
  }
  for (const Pattern& pattern : patterns_) {
    for (const auto& [text, is_start] : pattern.levels)
      (key += std::to_string(text.size()) + (is_start ? '+' : '/')) += text;
    (key += pattern.hides_dollar ? "$" : "") += pattern.open ? '#' : '.';
  }
  return key;
}

Selector Selector::operator&(const Selector& other) const {
  std::vector<std::string> exact;
  std::vector<std::string> prefixes;
  std::vector<Pattern> parts;
  std::ranges::copy_if(exact_, std::back_inserter(exact),
                       [&](const std::string& topic) { return other.matches(topic); });
  for (const std::string& prefix : prefixes_) {
    if (other.under_prefix(prefix)) {
      prefixes.push_back(prefix);
    } else {
      std::ranges::copy(starting_with(prefix, other.exact_), std::back_inserter(exact));
      std::ranges::copy(starting_with(prefix, other.prefixes_), std::back_inserter(prefixes));
      if (other.patterns_.empty()) continue;
      const Pattern pattern = Pattern::of_prefix(prefix);
      for (const Pattern& each : other.patterns_) {
        if (auto both = pattern & each) parts.push_back(std::move(*both));
      }
    }
  }
  std::vector<Pattern> patterns;
  for (const Pattern& pattern : patterns_) {
    if (other.covers(pattern)) {
      patterns.push_back(pattern);
    } else {
      other.intersect(pattern, exact, parts);
    }
  }
  // Otherwise each narrowing could multiply the patterns.
  const Selector whole({}, {}, patterns);
  std::ranges::copy_if(parts, std::back_inserter(patterns),
                       [&](const Pattern& part) { return !whole.covers(part); });
  return {std::move(exact), std::move(prefixes), std::move(patterns)};
}

bool Selector::overlaps(const Selector& other) const {
  if (!patterns_.empty() || !other.patterns_.empty()) return !(*this & other).empty();
  const auto reaches = [&](const std::string& prefix) {
    return other.under_prefix(prefix) || !starting_with(prefix, other.exact_).empty() ||
           !starting_with(prefix, other.prefixes_).empty();
  };
  return std::ranges::any_of(exact_, [&](const auto& topic) { return other.matches(topic); }) ||
         std::ranges::any_of(prefixes_, reaches);
}

Selector Selector::operator|(const Selector& other) const {
  std::vector<std::string> exact;
  std::vector<std::string> prefixes;
  std::ranges::merge(exact_, other.exact_, std::back_inserter(exact));
  std::ranges::merge(prefixes_, other.prefixes_, std::back_inserter(prefixes));
  std::vector<Pattern> patterns;
  std::ranges::merge(patterns_, other.patterns_, std::back_inserter(patterns));
  return {std::move(exact), std::move(prefixes), std::move(patterns)};
}

bool Selector::covers(const Pattern& pattern) const {
  return under_prefix(pattern.start()) ||
         std::ranges::any_of(patterns_, [&](const Pattern& each) { return each.covers(pattern); });
}

void Selector::intersect(const Pattern& pattern, std::vector<std::string>& exact,
                         std::vector<Pattern>& patterns) const {
  const std::string start = pattern.start();
  for (const std::string& topic : starting_with(start, exact_)) {
    if (pattern.matches(topic)) exact.push_back(topic);
  }
  const auto add = [&](const Pattern& other) {
    if (auto both = pattern & other) patterns.push_back(std::move(*both));
  };
  for (const std::string& prefix : starting_with(start, prefixes_)) add(Pattern::of_prefix(prefix));
  std::ranges::for_each(patterns_, add);
}

bool Selector::under_prefix(std::string_view topic) const {
  // No prefix starts another, so only the last one that sorts before the topic can start it.
  const auto after = std::ranges::upper_bound(prefixes_, topic, std::less{});
  return after != prefixes_.begin() && topic.starts_with(*std::prev(after));
}

}  // namespace fanhub
