#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "position/position.hpp"

namespace fanhub {

/// Notice that records of a subscriber's topics may be missing.
struct Gap {
  enum class Cause : std::uint8_t { trimmed, deleted, unsure, reset, too_far, overflow };

  Cause cause = Cause::overflow;
  StreamTag stream = no_stream;
  /// Where the subscriber stood.
  Mark since{};
  /// Where the missing records end. 0-0 if that is not known.
  EntryId until{};
  /// Set if the loss may lie before `since`, as with holes that only the stream's end shows.
  std::optional<EntryId> earliest{};
  /// The reset is to an older copy, which still has entries from before `since`.
  bool older_copy = false;

  /// The missing records follow this.
  [[nodiscard]] EntryId after() const { return earliest.value_or(since.id); }
  [[nodiscard]] std::string_view reason() const;
  [[nodiscard]] std::string_view explanation() const;
  /// Widens this gap over a later one in the same stream.
  void absorb(const Gap& later);
};

}  // namespace fanhub
