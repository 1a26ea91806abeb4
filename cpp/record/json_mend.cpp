#include "record/json_mend.hpp"

#include <utility>

#include "base/text.hpp"

namespace fanhub {
namespace {

/// Whether the text starts with \uD, and then one of these digits and two more.
bool starts_with_half(std::string_view text, std::string_view digits) {
  return text.size() >= 6 && same_letters(text.substr(0, 3), "\\ud") &&
         digits.contains(lower(text[3]));
}

/// How much of the text to take next, and what to write for it.
std::pair<std::size_t, std::string_view> next_piece(std::string_view json, bool in_string) {
  std::size_t size = json.front() == '\\' ? 2 : 1;
  if (!in_string) {
    const std::size_t sign = json.front() == '-' || json.front() == '+' ? 1 : 0;
    for (const std::string_view word : {"nan(ind)", "nan", "infinity", "inf"}) {
      if (same_letters(json.substr(sign, word.size()), word)) return {sign + word.size(), "null"};
    }
  } else if (starts_with_half(json, "89ab") && starts_with_half(json.substr(6), "cdef")) {
    size = 12;
  } else if (starts_with_half(json, "89abcdef")) {
    return {6, "\\ufffd"};
  }
  return {std::min(size, json.size()), json.substr(0, size)};
}

}  // namespace

std::string mend_json(std::string_view json) {
  std::string out;
  bool in_string = false;
  while (!json.empty()) {
    if (json.front() == '"') in_string = !in_string;
    const auto [size, text] = next_piece(json, in_string);
    out += text;
    json.remove_prefix(size);
  }
  return out;
}

}  // namespace fanhub
