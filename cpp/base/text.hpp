#pragma once

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace fanhub {

inline char lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

inline bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// C programs also send the NUL that ends their strings.
inline std::string_view without_blanks(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && (is_blank(text.back()) || text.back() == '\0')) text.remove_suffix(1);
  return text;
}

/// Compares ASCII letters without regard to case, whatever the locale.
inline bool same_letters(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, lower, lower);
}

inline bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const auto* at = text.begin(); at != text.end();) {
    if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, text.end()))) return false;
  }
  return true;
}

/// The text, with U+FFFD for each byte that is not part of UTF-8.
inline std::string valid_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  std::string valid;
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* const start = at;
    const bool is_valid = utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, text.end()));
    if (!is_valid) at = start + 1;
    valid.append(is_valid ? std::string_view(start, at) : "\uFFFD");
  }
  return valid;
}

/// Bytes that sort as people expect the text to, with device 2 before device 10.
inline std::string natural_key(std::string_view text) {
  std::string key;
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* const digits = std::find_if(at, text.end(), is_digit);
    const auto* const end = std::find_if_not(digits, text.end(), is_digit);
    key.append(at, digits);
    if (end != digits)
      key.append({'\1', static_cast<char>(std::min<std::ptrdiff_t>(end - digits, 255))});
    key.append(digits, at = end);
  }
  return key;
}

/// The number that all of `text` spells, if it fits the type.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

/// Removes and returns what precedes the first `separator`, or everything if there is none.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

}  // namespace fanhub
