#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/arena.hpp"

namespace fanhub {

/// Longer integers stay text: Python refuses to convert them, as the cost is quadratic.
inline constexpr std::size_t max_integer_digits = 4000;
/// A double holds every integer up to this.
inline constexpr double most_exact = 9'007'199'254'740'992.0;

/// Whether this is an integer as a program prints one: no plus sign, no padding.
bool is_canonical_integer(std::string_view text);
/// Whether the text is an integer that `number`, which was read from it, may have rounded.
bool is_rounded(double number, std::string_view text);
/// The canonical form of an integer that may have a sign, leading zeros and surrounding blanks.
std::optional<std::string_view> canonical_integer(std::string_view text, Arena& arena);
/// Reads decimals, exponents, "nan" and "inf", with an optional sign and surrounding blanks.
std::optional<double> parse_real(std::string_view text);
/// The same for a field that is declared to hold numbers, which may have a decimal comma. "1,234"
/// could mean either of two, and is not read.
std::optional<double> parse_declared_real(std::string_view text);
/// The same as `parse_real` for a reading's value, but for the codes "007" and "+4930123".
std::optional<double> parse_measurement(std::string_view text);
/// The shortest text that reads back as `number`, in the notation of Python's `repr`.
std::string_view real_text(double number, Arena& arena);
/// Reads "true" and "false", in any case.
std::optional<bool> parse_truth(std::string_view text);
/// Whether this is one of the words that producers write where they have no number.
bool is_null_word(std::string_view text);

}  // namespace fanhub
