#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "record/field.hpp"
#include "record/record_time.hpp"

namespace fanhub {

enum class PayloadFormat : std::uint8_t {
  json,
  msgpack,
  cbor,
  json_fields,  ///< JSON, and so is each of the entry's own fields.
};

/// Where a stream's entries keep their records, and those their topic, time and readings. Each name
/// but `payload_field` is a path.
struct Layout {
  /// Their values, joined by '/', are the topic. If there are none, it is the stream's key.
  std::vector<std::string> topic_fields{"DeviceId"};
  std::optional<std::string> payload_field;
  PayloadFormat payload_format = PayloadFormat::json;
  std::optional<std::string> records_field;
  const TimeRule* time = &TimeRule::of({});
  std::string name_field = "Name";
  std::string value_field = "Value";
  /// Text, integer, real or boolean.
  std::map<std::string, Kind, std::less<>> types;
  /// Values that stand for null.
  std::vector<std::string> missing;

  [[nodiscard]] bool is_binary() const {
    return payload_format == PayloadFormat::msgpack || payload_format == PayloadFormat::cbor;
  }
};

}  // namespace fanhub
