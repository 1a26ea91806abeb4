#include "record/numbers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/text.hpp"
#include "record/field.hpp"

namespace fanhub {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() && text.size() <= max_integer_digits && std::ranges::all_of(text, is_digit);
}

}  // namespace

bool is_canonical_integer(std::string_view text) {
  if (text == "0") return true;
  if (text.starts_with('-')) text.remove_prefix(1);
  return all_digits(text) && text.front() != '0';
}

bool is_rounded(double number, std::string_view text) {
  return std::abs(number) >= most_exact && is_canonical_integer(text);
}

std::optional<std::string_view> canonical_integer(std::string_view text, Arena& arena) {
  if (is_canonical_integer(text)) return text;
  text = without_blanks(text);
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (!all_digits(text)) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of('0'), text.size() - 1));
  return negative && text != "0" ? arena.keep('-' + std::string(text)) : text;
}

std::optional<double> parse_real(std::string_view text) {
  text = without_blanks(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  // from_chars would take "nan(anything)".
  if (text.ends_with(')')) return std::nullopt;
  return parse_number<double>(text);
}

std::optional<double> parse_measurement(std::string_view text) {
  constexpr std::size_t shortest_phone_number = 7;
  const bool plus = text.starts_with('+');
  const std::string_view digits = text.substr(plus || text.starts_with('-') ? 1 : 0);
  const bool like_code =
      (digits.size() > 1 && digits[0] == '0') || (plus && digits.size() >= shortest_phone_number);
  return like_code && all_digits(digits) ? std::nullopt : parse_real(text);
}

std::optional<double> parse_declared_real(std::string_view text) {
  if (const auto number = parse_real(text)) return number;
  std::string copy(without_blanks(text));
  const std::size_t comma = copy.find(',');
  if (comma == std::string::npos || copy.size() - comma == 4) return std::nullopt;
  copy[comma] = '.';
  return parse_real(copy);
}

std::optional<bool> parse_truth(std::string_view text) {
  if (same_letters(text, true_text)) return true;
  if (same_letters(text, false_text)) return false;
  return std::nullopt;
}

std::string_view real_text(double number, Arena& arena) {
  if (std::isnan(number)) return "nan";
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> digits{};
  char* end = std::to_chars(digits.begin(), digits.end(), number,
                            fixed ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  if (fixed && std::find(digits.begin(), end, '.') == end) end = std::copy_n(".0", 2, end);
  return arena.keep({digits.begin(), end});
}

bool is_null_word(std::string_view text) {
  constexpr std::array<std::string_view, 15> words{
      "null", "none", "nil", "n/a",       "na",          "#n/a",    "<na>",  "<nil>",
      "-",    "--",   "---", "undefined", "unavailable", "unknown", "(null)"};
  text = without_blanks(text);
  return std::ranges::any_of(words, [text](auto word) { return same_letters(text, word); });
}

}  // namespace fanhub
