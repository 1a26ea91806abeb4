#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/entry.hpp"
#include "record/json_reader.hpp"
#include "record/layout.hpp"

namespace fanhub {

/// The last field of a dead letter, after the entry's own.
inline constexpr std::string_view dead_letter_field = "fanhub:dead";

/// Where fanhub writes a payload if the layout does not say. JSON there is read as such in any
/// layout, since the dead letter of an entry that has been trimmed has that.
inline constexpr std::string_view default_payload_field = "data";

/// Where an entry may have its payload.
struct PayloadPlace {
  /// The field's value, in the entry's words.
  const std::string_view* word;
  /// That, out of any envelope.
  std::string_view body;
  PayloadFormat format;
  /// The layout says that this is a payload. Otherwise it only looks like one.
  bool declared;
};

/// The field that `payload_field` names, or else the entry's only one, if that can be a payload.
std::optional<PayloadPlace> find_payload(const Entry& entry, const Layout& layout);

/// As `JsonReader::read`, in any format. In JSON's place, plain text is a value.
std::optional<ParseProblem> read_payload(std::string_view body, PayloadFormat format,
                                         JsonReader& json, std::vector<Field>& fields,
                                         Arena& arena);

}  // namespace fanhub
