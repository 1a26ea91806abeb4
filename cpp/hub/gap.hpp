#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "hub/position.hpp"

namespace fanhub {

/// The stream of records that cannot be read again from one: dispatched ones, and snapshots.
inline constexpr std::size_t no_stream = std::numeric_limits<std::size_t>::max();

/// Notice that records of a subscriber's topics may be missing.
struct Gap {
  enum class Cause : std::uint8_t { trimmed, deleted, unsure, reset, too_far, overflow };

  Cause cause = Cause::overflow;
  std::size_t stream = no_stream;
  /// The missing records follow this...
  Mark since{};
  /// ...and end here. 0-0 if that is not known.
  EntryId until{};

  [[nodiscard]] std::string_view reason() const;
  [[nodiscard]] std::string_view explanation() const;
  /// Widens this gap over a later one in the same stream.
  void absorb(const Gap& later);
};

}  // namespace fanhub
