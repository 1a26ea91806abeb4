#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Longer integers stay text: Python refuses to convert them, as the cost is quadratic.
inline constexpr std::size_t max_integer_digits = 4000;

/// Whether this is an integer as a program prints one: no plus sign, no padding.
bool is_canonical_integer(std::string_view text);
/// Reads decimals, exponents, "nan" and "inf", with an optional sign and surrounding blanks.
std::optional<double> parse_real(std::string_view text);
/// The shortest text that reads back as `number`, in the notation of Python's `repr`.
std::string_view real_text(double number, Arena& arena);

/// Gives fields their types. A value that does not fit is left as it is.
class Types {
 public:
  /// `declared` maps names to text, integer, real or boolean.
  explicit Types(const std::map<std::string, Kind>& declared);

  /// `flat` says that the fields have no types of their own, so the defaults apply as well.
  void apply(std::span<Field> fields, bool flat, Arena& arena) const;

 private:
  struct Rule {
    std::string name;
    /// Empty for the default rule: an integer only if written as a canonical one.
    std::optional<Kind> kind;
  };

  // By length of name, which settles most look-ups without comparing a byte.
  std::array<std::vector<Rule>, 32> rules_;
};

}  // namespace fanhub
