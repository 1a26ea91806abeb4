#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void write_json_string(Bytes& out, std::string_view text);
/// Appends a strict JSON object with the fields in their order.
void write_json(Bytes& out, std::span<const Field> fields);

}  // namespace fanhub
