#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace fanhub {

/// How to read a field's value.
enum class Kind : std::uint8_t {
  untyped,  ///< Any bytes, from a format that has no types, so they may spell a number.
  text,     ///< Any bytes.
  integer,  ///< Decimal digits, as JSON writes them.
  real,     ///< A JSON number, "nan", "inf" or "-inf".
  boolean,  ///< `true_text` or `false_text`.
  null,     ///< Empty.
  json,     ///< An object or array in strict JSON.
  object,   ///< Empty. Its members follow it.
  array,    ///< The same, and they have no names.
};

// As Python and NewLife write them into flat entries.
inline constexpr std::string_view true_text = "True";
inline constexpr std::string_view false_text = "False";

/// A value as a column of text has it: as it was written.
inline std::string_view cell_text(std::string_view value, Kind kind) {
  if (kind != Kind::boolean) return value;
  return value == true_text ? "true" : "false";
}

struct Field {
  std::string_view name;
  std::string_view value;
  Kind kind = Kind::text;
  /// How many of the fields that follow are inside this one, at any depth.
  std::uint32_t descendants = 0;

  [[nodiscard]] bool is_container() const { return kind >= Kind::object; }
  [[nodiscard]] bool is_text() const { return kind <= Kind::text; }
};

/// Fields in the order of their text. `{"a": {"b": 1}, "c": 2}` is `a`, which has one descendant,
/// then `b`, then `c`.
using Fields = std::span<const Field>;

/// A container's descendants. The field must be in its place among them, and not a copy.
inline Fields inside(const Field& field) { return {&field + 1, field.descendants}; }
/// The same, with the field itself first.
inline Fields tree_of(const Field& field) { return {&field, std::size_t{field.descendants} + 1}; }

/// A range of the fields that are not inside another.
class Members {
 public:
  struct Iterator {
    const Field& operator*() const { return *at; }
    void operator++() { at += at->descendants + 1; }
    bool operator==(const Iterator&) const = default;

    const Field* at;
  };

  explicit Members(Fields fields) : fields_(fields) {}
  [[nodiscard]] Iterator begin() const { return {fields_.data()}; }
  [[nodiscard]] Iterator end() const { return {fields_.data() + fields_.size()}; }

 private:
  Fields fields_;
};

/// The member with this name. Of several, the last counts, as it does in a dict.
inline const Field* find_member(Fields fields, std::string_view name) {
  const Field* found = nullptr;
  for (const Field& field : Members(fields)) {
    if (field.name == name) found = &field;
  }
  return found;
}

}  // namespace fanhub
