#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/json_reader.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Whether the field is flat text, or JSON from Python, that starts as an object or an array does.
inline bool holds_json(const Field& field) {
  return (field.kind == Kind::untyped || field.kind == Kind::json) &&
         (field.value.starts_with('{') || field.value.starts_with('['));
}

enum class LetterCase : std::uint8_t {
  exact,
  any,  ///< It counts only if some field matches exactly.
};

/// Finds the field that a path names: "a.b" is the member "a.b", or else "b" in "a". A step may be
/// an array's index, and may lead into JSON that is a field's text.
class Resolver {
 public:
  /// Null if there is no such field. What these return lasts until `clear`.
  const Field* find(Fields fields, std::string_view path, LetterCase letters = LetterCase::any) {
    const Field* const member = find_member(fields, path);
    return member != nullptr ? member : search(fields, path, letters);
  }
  /// The payload's fields come before those beside it.
  const Field* find(const Record& record, std::string_view path,
                    LetterCase letters = LetterCase::any) {
    const Field* const found = find(record.fields, path, letters);
    return found != nullptr || record.beside.empty() ? found : find(record.beside, path, letters);
  }
  /// The same, with an object or an array as its JSON.
  std::optional<Field> value(const Record& record, std::string_view path,
                             LetterCase letters = LetterCase::any);
  /// The container that a field is, or whose JSON it holds. Otherwise null.
  const Field* open(const Field& field);

  void clear() {
    if (used_) release();
  }

 private:
  const Field* search(Fields fields, std::string_view path, LetterCase letters);
  const Field* descend(Fields fields, Kind container, std::string_view path, LetterCase letters);
  void release();

  JsonReader json_;
  Arena arena_;
  /// The JSON texts that have been opened. Moving a vector leaves its fields where they are.
  std::vector<std::vector<Field>> opened_;
  Field last_opened_;
  bool used_ = false;
};

}  // namespace fanhub
