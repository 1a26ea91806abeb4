#include "record/types.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace fanhub {
namespace {

bool all_digits(std::string_view text) {
  return !text.empty() && text.size() <= max_integer_digits &&
         std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::optional<std::string_view> as_integer(std::string_view text, Arena& arena) {
  if (is_canonical_integer(text)) return text;
  text = without_blanks(text);
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (!all_digits(text)) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of('0'), text.size() - 1));
  return negative && text != "0" ? arena.keep('-' + std::string(text)) : text;
}

std::optional<std::string_view> as_boolean(std::string_view text) {
  text = without_blanks(text);
  if (text == "1" || same_letters(text, true_text)) return true_text;
  if (text == "0" || same_letters(text, false_text)) return false_text;
  return std::nullopt;
}

std::optional<std::string_view> convert(std::string_view text, Kind kind, Arena& arena) {
  switch (kind) {
    case Kind::integer:
      return as_integer(text, arena);
    case Kind::boolean:
      return as_boolean(text);
    case Kind::real:
      if (const auto number = parse_real(text)) return real_text(*number, arena);
      return std::nullopt;
    default:
      return text;
  }
}

}  // namespace

bool is_canonical_integer(std::string_view text) {
  if (text == "0") return true;
  if (text.starts_with('-')) text.remove_prefix(1);
  return all_digits(text) && text.front() != '0';
}

std::optional<double> parse_real(std::string_view text) {
  text = without_blanks(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  // from_chars would take "nan(anything)".
  if (text.ends_with(')')) return std::nullopt;
  return parse_number<double>(text);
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

Types::Types(const std::map<std::string, Kind>& declared) {
  const auto add = [this](const std::string& name, std::optional<Kind> kind) {
    rules_[name.size() % rules_.size()].push_back({.name = name, .kind = kind});
  };
  for (const auto& [name, kind] : declared) add(name, kind);
  for (const char* name : {"Id", "DeviceId", "Timestamp"}) {
    if (!declared.contains(name)) add(name, std::nullopt);
  }
}

void Types::apply(std::span<Field> fields, bool flat, Arena& arena) const {
  for (Field& field : fields) {
    for (const Rule& rule : rules_[field.name.size() % rules_.size()]) {
      if (rule.name != field.name) continue;
      if (!rule.kind) {
        if (flat && is_canonical_integer(field.value)) field.kind = Kind::integer;
      } else if (field.kind != Kind::null) {
        if (const auto value = convert(field.value, *rule.kind, arena)) {
          field.value = *value;
          field.kind = *rule.kind;
        }
      }
      break;
    }
  }
}

}  // namespace fanhub
