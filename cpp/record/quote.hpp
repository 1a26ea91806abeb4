#pragma once

#include <string>
#include <string_view>

#include "record/field.hpp"

namespace fanhub {

/// Users' text for a message or a log line: quoted, escaped and cut short.
std::string quote(std::string_view text);
/// The paths of a record's first leaves, for the same use.
std::string list_names(Fields fields);

}  // namespace fanhub
