#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fanhub {

/// A set of topics, by their *levels*, which slashes separate. It can be any of MQTT's filters, a
/// prefix, or what any two such sets have in common.
struct Pattern {
  static constexpr std::size_t max_levels = 64;

  struct Level {
    std::string text;
    /// The topic's level need only start with the text.
    bool is_start = false;

    [[nodiscard]] bool matches(std::string_view level) const {
      return is_start ? level.starts_with(text) : level == text;
    }
    [[nodiscard]] bool covers(const Level& other) const {
      return matches(other.text) && (is_start || !other.is_start);
    }
    auto operator<=>(const Level&) const = default;
  };

  /// Reads an MQTT filter, such as "tele/+/SENSOR" or "plant/#". Throws if it is not valid.
  static Pattern parse(std::string_view filter);
  static Pattern of_prefix(std::string_view prefix);

  [[nodiscard]] bool matches(std::string_view topic) const;
  /// Whether it matches every topic that the other does.
  [[nodiscard]] bool covers(const Pattern& other) const;
  /// Empty if no topic matches both.
  [[nodiscard]] std::optional<Pattern> operator&(const Pattern& other) const;
  /// The text that all of its topics start with.
  [[nodiscard]] std::string start() const;

  auto operator<=>(const Pattern&) const = default;

  /// At least one.
  std::vector<Level> levels;
  /// Any number of further levels may follow.
  bool open = false;
  /// In MQTT, a filter that starts with a wildcard leaves out the topics that start with $.
  bool hides_dollar = false;
};

}  // namespace fanhub
