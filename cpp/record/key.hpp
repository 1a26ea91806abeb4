#pragma once

#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "record/record.hpp"

namespace fanhub {

/// In a key, this name stands for the record's topic, unless the record itself has such a field.
inline constexpr std::string_view topic_key = "topic";

inline bool names_topic(const Record& record, std::string_view field) {
  if (field != topic_key) return false;
  const Field* const own = find_member(record.fields, topic_key);
  return own == nullptr || own->value == record.topic;
}

/// Appends what `latest`, `retain` and `by` tell records apart by: the topic, and the value of
/// `field` unless that is empty. Returns false if the record lacks the field.
bool write_key(Bytes& out, const Record& record, std::string_view field);

/// The warning for such a record. `option` is the one that names the field.
std::string describe_missing_key(const Record& record, std::string_view option,
                                 std::string_view field);

}  // namespace fanhub
