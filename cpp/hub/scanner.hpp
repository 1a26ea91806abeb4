#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hub/distributor.hpp"
#include "hub/placement.hpp"
#include "hub/subscriber_registry.hpp"

namespace fanhub {

/// A page that someone who is catching up needs.
struct PageRequest {
  StreamTag stream = no_stream;
  std::string key;
  Cursor from;
  /// The live reader's state when the page was asked for.
  Cursor live;
  std::uint64_t epoch = 0;
};

/// What becomes of a hub's streams, for those who read them in other ways than by subscribing.
class StreamListener {
 public:
  virtual ~StreamListener() = default;
  /// It has appeared since the hub started.
  virtual void on_added(const std::string& key) = 0;
  /// The live reader has seen that it has new entries, or has been reset.
  virtual void on_grown(StreamTag stream) = 0;
  virtual void on_ended(const EndedStream& ended) = 0;
};

/// Moves the live reader and the catch-ups through their streams, page by page, and finds the gaps.
/// No catch-up passes the live reader, and one that reaches it rejoins in the same step.
class Scanner {
 public:
  Scanner(const HubSettings& settings, SubscriberRegistry& registry, Placement& placement,
          Distributor& distributor, Log& log);

  /// Puts the live reader at the end of the stream. `where` it is missing, if it is, is for the
  /// log.
  void begin(const std::string& key, const StreamInfo& info, std::string_view where = {});
  void listen(StreamListener& listener) { listener_ = &listener; }

  // For a hub with a prefix. A stream ends when a live page shows that it has gone.

  /// Puts the live reader at the start of a stream that has appeared. Returns false if the hub has
  /// it already, or cannot take it.
  bool add(const std::string& key);
  /// The stream was there before the hub started, and is not now.
  void note_gone(const std::string& key) { placement_.end_stream({.key = key, .last = {}}); }
  /// As in Placement. `add` is called between the last two.
  [[nodiscard]] bool wants_search() const { return placement_.wants_search(); }
  void begin_search() { placement_.begin_search(); }
  void end_search();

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
  void pause_catch_up(StreamTag stream, std::string why);
  /// Why a stream is not being read, or cannot be caught up in, if that is so.
  [[nodiscard]] std::optional<std::string> problem() const;
  /// How far the live reader is from the end, by entry ids.
  [[nodiscard]] std::int64_t lag_ms() const;
  /// Entries that the live reader has read.
  [[nodiscard]] std::int64_t entries() const { return entries_; }

 private:
  struct StreamState {
    /// Changes with each reset. A page from before one is worthless.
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

  void note_existence(StreamTag stream, const StreamInfo& info, std::string_view where = {});
  void note_lateness(StreamTag stream, bool late);
  void recheck_late_catch_ups(const Page& page);
  void end(const Page& page);
  void reset(StreamTag stream, const Continuity& continuity);
  void report(const Gap& gap);
  /// The subscribers who take this page. `continuous` says that it is known to have no gap, and
  /// `base` is what its records will be counted from.
  std::vector<Subscriber*> find_catching_up(const Page& page, bool continuous, std::int64_t base);
  bool takes(CatchUp& catch_up, const Page& page, bool continuous, std::int64_t base);
  [[nodiscard]] bool too_far(const CatchUp& catch_up, const Cursor& next, std::int64_t ahead) const;

  const HubSettings& settings_;
  SubscriberRegistry& registry_;
  Placement& placement_;
  Distributor& distributor_;
  Log& log_;
  StreamListener* listener_ = nullptr;
  std::map<StreamTag, StreamState> states_;
  std::uint64_t epochs_ = 0;
  std::int64_t entries_ = 0;
  /// Why a stream was not added in the last search, and in the one under way.
  std::optional<std::string> refusal_;
  std::optional<std::string> next_refusal_;
};

}  // namespace fanhub
