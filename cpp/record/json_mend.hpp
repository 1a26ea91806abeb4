#pragma once

#include <string>
#include <string_view>

namespace fanhub {

/// Replaces what common encoders write and a strict parser refuses: bare nan and inf, however
/// they are spelt, become null, and an escaped half of a surrogate pair, as from a cut emoji,
/// becomes U+FFFD.
std::string mend_json(std::string_view json);

}  // namespace fanhub
