#pragma once

#include <algorithm>
#include <cstdint>

#include "record/entry.hpp"

namespace fanhub::stream {

/// Whether a reader may *linger* after this page: wait before its next read, so that entries which
/// come one by one share a round trip. It may not if it is behind, or if the stream is trimmed so
/// short that entries could leave it meanwhile.
inline bool may_linger(const Page& page) {
  constexpr std::int64_t least_length = 256;
  constexpr std::int64_t least_pages = 8;
  const StreamInfo& info = page.info;
  const bool trimmed = !info.counted() || info.removed() > 0;
  const bool tight =
      trimmed && info.length < std::max(least_length, least_pages * std::ssize(page.entries));
  return page.at_end && (page.entries.empty() || !tight);
}

}  // namespace fanhub::stream
