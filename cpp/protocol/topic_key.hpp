#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "position/selector.hpp"

namespace fanhub {

/// A topic, a prefix or a pattern, as a client names it.
struct TopicKey {
  enum class Kind : std::uint8_t { topic, prefix, match };

  /// What a kind is called in messages and queries.
  struct Names {
    Kind kind;
    std::string_view one;
    std::string_view several;
  };
  static constexpr std::array<Names, 3> names{
      {{.kind = Kind::topic, .one = "topic", .several = "topics"},
       {.kind = Kind::prefix, .one = "prefix", .several = "prefixes"},
       {.kind = Kind::match, .one = "match", .several = "matches"}}};

  /// Throws if the text is not one of its kind.
  static TopicKey checked(Kind kind, std::string text);

  [[nodiscard]] std::string_view name() const {
    return names.at(static_cast<std::size_t>(kind)).one;
  }
  [[nodiscard]] bool overlaps(const Selector& topics) const;
  auto operator<=>(const TopicKey&) const = default;

  Kind kind = Kind::topic;
  std::string text;
};

Selector select(const std::vector<TopicKey>& keys);
std::size_t count_patterns(const std::vector<TopicKey>& keys);

}  // namespace fanhub
