#include "position/gap.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace fanhub {
namespace {

// In the order of Gap::Cause.
constexpr std::array<std::pair<std::string_view, std::string_view>, 6> wording{{
    {"trimmed", "entries were trimmed before they were read"},
    {"deleted", "entries were deleted before they were read"},
    {"unsure",
     "a stream has gone, no longer goes back this far, or has holes, so entries may have been "
     "trimmed or deleted unread"},
    {"reset", "the stream was deleted, flushed or restored from an older copy"},
    {"too_far", "the subscriber is more than max_replay entries behind"},
    {"overflow", "there was no room for events that cannot be replayed"},
}};

}  // namespace

std::string_view Gap::reason() const { return wording[static_cast<std::size_t>(cause)].first; }

std::string_view Gap::explanation() const {
  return wording[static_cast<std::size_t>(cause)].second;
}

void Gap::absorb(const Gap& later) {
  if (later.cause == Cause::reset) {
    older_copy = later.older_copy && (older_copy || cause != Cause::reset);
    cause = Cause::reset;
  }
  if (cause == Cause::overflow && later.since.id < since.id) since = later.since;
  if (later.after() < after()) earliest = later.after();
  until = until && later.until ? std::max(until, later.until) : EntryId{};
}

}  // namespace fanhub
