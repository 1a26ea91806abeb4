#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace fanhub {

/// A set of topics, in a form in which no topic matches twice and equal sets compare equal.
class Selector {
 public:
  Selector() = default;
  /// The empty prefix selects everything.
  Selector(std::vector<std::string> exact, std::vector<std::string> prefixes);

  [[nodiscard]] bool matches(std::string_view topic) const;
  [[nodiscard]] const std::vector<std::string>& exact() const { return exact_; }
  [[nodiscard]] const std::vector<std::string>& prefixes() const { return prefixes_; }

  /// Bytes that only an equal selector has. Bookmarks store their checksum.
  [[nodiscard]] std::string key() const;

  [[nodiscard]] bool empty() const { return exact_.empty() && prefixes_.empty(); }
  /// The topics that are in both. It is quickest with the smaller one on the left.
  [[nodiscard]] Selector operator&(const Selector& other) const;
  /// The topics that are in either.
  [[nodiscard]] Selector operator|(const Selector& other) const;

  auto operator<=>(const Selector&) const = default;

 private:
  [[nodiscard]] bool under_prefix(std::string_view topic) const;

  std::vector<std::string> exact_;
  std::vector<std::string> prefixes_;
};

}  // namespace fanhub
