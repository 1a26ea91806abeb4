#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/layout.hpp"
#include "record/tree_builder.hpp"

namespace fanhub {

// MessagePack and CBOR, whichever `format` says.

/// As `JsonReader::read`. Binary values and integer keys are text, and MessagePack's timestamps are
/// ISO text.
std::optional<ParseProblem> read_binary(std::string_view payload, PayloadFormat format,
                                        std::vector<Field>& fields, Arena& arena);
/// Appends the fields as a map. Throws if the format cannot hold a value.
void write_binary(Bytes& out, Fields fields, PayloadFormat format);

}  // namespace fanhub
