#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

#include "position/pattern.hpp"

namespace fanhub {

/// A set of topics. No topic is both among its exact ones and under a prefix, or under two
/// prefixes. Patterns may overlap those and each other.
class Selector {
 public:
  Selector() = default;
  /// The empty prefix selects everything.
  Selector(std::vector<std::string> exact, std::vector<std::string> prefixes,
           std::vector<Pattern> patterns = {});

  [[nodiscard]] bool matches(std::string_view topic) const;
  [[nodiscard]] const std::vector<std::string>& exact() const { return exact_; }
  [[nodiscard]] const std::vector<std::string>& prefixes() const { return prefixes_; }
  [[nodiscard]] const std::vector<Pattern>& patterns() const { return patterns_; }
  [[nodiscard]] std::size_t size() const {
    return exact_.size() + prefixes_.size() + patterns_.size();
  }

  /// Bytes that only an equal selector has. Bookmarks store their checksum.
  [[nodiscard]] std::string key() const;

  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] bool is_exact() const { return prefixes_.empty() && patterns_.empty(); }
  [[nodiscard]] bool is_everything() const { return !prefixes_.empty() && prefixes_[0].empty(); }
  /// The topics that are in both. It is quickest with the smaller one on the left.
  [[nodiscard]] Selector operator&(const Selector& other) const;
  /// Whether there are any such.
  [[nodiscard]] bool overlaps(const Selector& other) const;
  /// The topics that are in either.
  [[nodiscard]] Selector operator|(const Selector& other) const;

  auto operator<=>(const Selector&) const = default;

 private:
  [[nodiscard]] bool under_prefix(std::string_view topic) const;
  /// Whether one prefix or pattern has all of the pattern's topics.
  [[nodiscard]] bool covers(const Pattern& pattern) const;
  /// Appends what the pattern has in common with this.
  void intersect(const Pattern& pattern, std::vector<std::string>& exact,
                 std::vector<Pattern>& patterns) const;

  std::vector<std::string> exact_;
  std::vector<std::string> prefixes_;
  std::vector<Pattern> patterns_;
};

}  // namespace fanhub
