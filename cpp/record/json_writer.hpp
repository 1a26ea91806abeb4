#pragma once

#include <string_view>

#include "base/arena.hpp"
#include "base/bytes.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void write_json_string(Bytes& out, std::string_view text);
/// Appends a field's value as strict JSON. A container must be in its place, as for `inside`.
void write_json_value(Bytes& out, const Field& field);
/// Appends a strict JSON object with the fields in their order.
void write_json(Bytes& out, Fields fields);

/// The same for a record's own fields.
inline void write_json(Bytes& out, const Record& record) {
  if (record.json.empty()) {
    write_json(out, record.fields);
  } else {
    out.append(record.json);
  }
}

/// What `write_json_value` appends.
std::string_view json_text(const Field& field, Arena& arena);

/// A field that can be copied: itself, or for a container its JSON.
inline Field as_scalar(const Field& field, Arena& arena) {
  if (!field.is_container()) return field;
  return {.name = field.name, .value = json_text(field, arena), .kind = Kind::json};
}

}  // namespace fanhub
