#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/text.hpp"
#include "record/entry.hpp"

namespace fanhub {

/// How to read a field's value.
enum class Kind : std::uint8_t {
  text,     ///< Any bytes.
  integer,  ///< Decimal digits, as JSON writes them.
  real,     ///< A JSON number, "nan", "inf" or "-inf".
  boolean,  ///< `true_text` or `false_text`.
  null,     ///< Empty.
  json,     ///< An object or array in strict JSON.
};

// As Python and NewLife write them into flat entries.
inline constexpr std::string_view true_text = "True";
inline constexpr std::string_view false_text = "False";

struct Field {
  std::string_view name;
  std::string_view value;
  Kind kind = Kind::text;
};

/// A decoded entry, or something dispatched. It borrows its text.
struct Record {
  std::string_view topic;
  /// Empty, like `id`, if the record was dispatched.
  std::string_view stream;
  std::string_view sender;
  EntryId id;
  /// The number of entries ever added to the stream, up to and including this one.
  std::int64_t count = unknown_count;
  std::span<const Field> fields;
};

/// The field with this name. Of several, the last counts, as it does in a dict.
inline const Field* find_field(std::span<const Field> fields, std::string_view name) {
  for (auto field = fields.rbegin(); field != fields.rend(); ++field) {
    if (field->name == name) return &*field;
  }
  return nullptr;
}

/// For fields that options name: letter case counts only if some name matches exactly.
inline const Field* find_any_case(std::span<const Field> fields, std::string_view name) {
  if (const Field* exact = find_field(fields, name)) return exact;
  const auto found = std::ranges::find_if(
      fields, [name](const Field& field) { return same_letters(field.name, name); });
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace fanhub
