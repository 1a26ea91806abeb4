#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/layout.hpp"
#include "record/resolver.hpp"

namespace fanhub {

/// The text as a value of this kind, if it is one.
std::optional<std::string_view> convert(std::string_view text, Kind kind, Arena& arena);

/// Applies a layout's `types` and `missing`. A value that does not fit its type is left as it is.
class Types {
 public:
  explicit Types(const Layout& layout);

  /// Whether there are any but the default rules, which concern only untyped fields.
  [[nodiscard]] bool declared() const { return declared_; }
  /// Returns whether it has changed a value that had a type.
  bool apply(std::vector<Field>& fields, Arena& arena);

 private:
  struct Rule {
    std::string path;
    /// Empty for the default rule: untyped text that is a canonical integer is an integer.
    std::optional<Kind> kind;
  };

  /// Turns the objects and arrays that are declared to be text into their JSON.
  bool collapse_texts(std::vector<Field>& fields, Arena& arena);
  bool apply_paths(std::vector<Field>& fields, Arena& arena);
  /// The same for the JSON that is a field's text, which stays text.
  bool apply_inside(Field& text, Arena& arena);
  bool clear_missing(std::vector<Field>& fields);
  [[nodiscard]] bool is_missing(const Field& field) const;

  bool declared_;
  // By length of name, which settles most look-ups without comparing a byte.
  std::array<std::vector<Rule>, 32> by_name_;
  std::vector<Rule> dotted_;
  std::vector<std::string> texts_;
  std::vector<std::string> topic_fields_;
  /// Each with its number, if it is one.
  std::vector<std::pair<std::string, std::optional<double>>> missing_;
  Resolver resolver_;
  JsonReader json_;
  std::vector<Field> parsed_;
};

}  // namespace fanhub
