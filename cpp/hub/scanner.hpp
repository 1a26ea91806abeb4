#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hub/distributor.hpp"
#include "hub/subscriber_registry.hpp"

namespace fanhub {

/// A page that someone who is catching up needs.
struct PageRequest {
  std::size_t stream = 0;
  Cursor from;
  /// The live reader's state when the page was asked for.
  Cursor live;
  std::uint64_t epoch = 0;
};

/// Moves the live reader and the catch-ups through their streams, page by page, and finds the gaps.
/// No catch-up passes the live reader, and one that reaches it rejoins in the same step.
class Scanner {
 public:
  Scanner(const HubSettings& settings, SubscriberRegistry& registry, Distributor& distributor,
          Log& log);

  /// Puts the live reader at the end of the stream. `where` it is missing, if it is, is for the
  /// log.
  void begin(std::size_t stream, const StreamInfo& info, std::string_view where = {});
  /// Whether the live reader will carry on from the end of this page. If not, it has been reset.
  [[nodiscard]] bool continues(const Page& page) const;
  /// The page must start where the live reader stands.
  void read_live(const Page& page);
  /// In its place, for a hub with no subscribers: moves to the stream's end, and only counts.
  void skim(const Page& page);
  std::optional<PageRequest> next_request();
  void read_requested(const PageRequest& request, const Page& page);
  /// A requested page was of no use. Nobody catches up in the stream until the live reader has had
  /// its next page there, so that it does not hold up the others.
  void pause_catch_up(std::size_t stream, std::string why);
  /// Why a stream is not being read, or cannot be caught up in, if that is so.
  [[nodiscard]] std::optional<std::string> problem() const;
  /// How far the live reader is from the end, by entry ids.
  [[nodiscard]] std::int64_t lag_ms() const;

 private:
  struct StreamState {
    /// Counts resets. A page from before one is worthless.
    std::uint64_t epoch = 0;
    bool paused = false;
    /// How often catching up has paused since it last moved, and the last cause.
    int pauses = 0;
    std::string why;
    /// The live reader waits for a late replica.
    bool late = false;
    /// Some catch-ups do, and how many live pages have come since they were checked.
    bool late_catch_ups = false;
    int pages_since_check = 0;
    bool exists = true;
    std::uint64_t lag_ms = 0;
  };

  void note_existence(std::size_t stream, const StreamInfo& info, std::string_view where = {});
  void note_lateness(std::size_t stream, bool late);
  void recheck_late_catch_ups(const Page& page);
  void reset(std::size_t stream, const Continuity& continuity);
  void report(const Gap& gap);
  /// The subscribers who take this page. `continuous` says that it is known to have no gap, and
  /// `base` is what its records will be counted from.
  std::vector<Subscriber*> find_catching_up(const Page& page, bool continuous, std::int64_t base);
  bool takes(CatchUp& catch_up, const Page& page, bool continuous, std::int64_t base);
  [[nodiscard]] bool too_far(const CatchUp& catch_up, const Cursor& next, std::int64_t ahead) const;

  const HubSettings& settings_;
  SubscriberRegistry& registry_;
  Distributor& distributor_;
  Log& log_;
  std::vector<StreamState> states_;
};

}  // namespace fanhub
