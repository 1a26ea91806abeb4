#pragma once

#include <cstddef>

#include "base/bytes.hpp"

namespace fanhub {

/// Replaces the bytes from `start` on with a message of permessage-deflate, if that is shorter, and
/// returns whether it was. Each message stands alone, so any socket can be sent any of them.
bool compress_tail(Bytes& out, std::size_t start);

}  // namespace fanhub
