#pragma once

#include <algorithm>
#include <cstdint>

#include "record/entry.hpp"

namespace fanhub::stream {

/// Whether the page's stream is trimmed so short that entries could leave it unread if its reader
/// lingered.
inline bool is_too_short_to_linger(const Page& page) {
  constexpr std::int64_t least_length = 256;
  constexpr std::int64_t least_pages = 8;
  const StreamInfo& info = page.info;
  const bool trimmed = !info.counted() || info.removed() > 0;
  return trimmed && info.length < std::max(least_length, least_pages * std::ssize(page.entries));
}

}  // namespace fanhub::stream
