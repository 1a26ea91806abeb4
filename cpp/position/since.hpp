#pragma once

#include <optional>
#include <string_view>

#include "position/position.hpp"

namespace fanhub {

// The grammar of times, for Python, every route and the command line.

/// Seconds, for an age such as "30s", "5 min" or "1.5h".
std::optional<double> parse_age(std::string_view text);

/// Reads a position, an entry id, "0", milliseconds since 1970, an ISO time with its offset, or an
/// age. `option` is its name in errors.
Start parse_since(std::string_view text, const StreamKeys& streams,
                  std::string_view option = "since");

}  // namespace fanhub
