#include "protocol/topic_key.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace fanhub {

TopicKey TopicKey::checked(Kind kind, std::string text) {
  if (kind == Kind::topic && text.empty())
    throw Error(Fault::invalid_value, "a topic must not be empty");
  if (kind == Kind::match) Pattern::parse(text);
  return {.kind = kind, .text = std::move(text)};
}

bool TopicKey::overlaps(const Selector& topics) const {
  return kind == Kind::topic ? topics.matches(text) : select({*this}).overlaps(topics);
}

Selector select(const std::vector<TopicKey>& keys) {
  std::vector<std::string> exact;
  std::vector<std::string> prefixes;
  std::vector<Pattern> patterns;
  for (const auto& [kind, text] : keys) {
    if (kind == TopicKey::Kind::match) {
      patterns.push_back(Pattern::parse(text));
    } else {
      (kind == TopicKey::Kind::prefix ? prefixes : exact).push_back(text);
    }
  }
  return {std::move(exact), std::move(prefixes), std::move(patterns)};
}

std::size_t count_patterns(const std::vector<TopicKey>& keys) {
  return static_cast<std::size_t>(std::ranges::count(keys, TopicKey::Kind::match, &TopicKey::kind));
}

}  // namespace fanhub
