#pragma once

#include <cstddef>

#include "base/bytes.hpp"

namespace fanhub {

/// Replaces the bytes from `start` on with a message of permessage-deflate, if that is shorter and
/// there is time for it, and returns whether it has. Each message stands alone, so any socket can
/// be sent any of them. The last `tail` bytes are compressed apart, so that stored text can be put
/// in before them; `tail` becomes their compressed size.
bool compress_message(Bytes& out, std::size_t start, std::size_t& tail);

/// Appends text as DEFLATE's stored blocks, which are not compressed.
void append_stored(Bytes& out, std::string_view text);
std::size_t stored_size(std::string_view text);

}  // namespace fanhub
