#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "redis/connection.hpp"
#include "stream/backoff.hpp"
#include "stream/page_size.hpp"
#include "stream/pages.hpp"
#include "stream/retry_deadline.hpp"
#include "stream/watch.hpp"
#include "sync/log.hpp"

namespace fanhub::stream {

/// Follows the ends of some of the streams on one connection, through any outage. A Watch tells
/// which have new entries, and those are asked for a page. So are the others now and then, by a
/// *sweep*, since only their counters show a trim or a deletion.
class Follower {
 public:
  struct Client {
    /// Where to read on from. Nothing if the stream has ended.
    std::function<std::optional<EntryId>(StreamTag stream)> position;
    /// Whether the position will be the page's `scanned_through` once the page has been passed on.
    std::function<bool(const Page& page)> continues;
    std::function<void(const Page& page)> on_page;
    /// Whether it is enough for now to know where the streams end. Pages then have one entry.
    std::function<bool()> skims;
  };

  using OnPages = std::function<void(std::span<const Page>)>;

  struct Dependencies {
    Executor executor;
    redis::Address address;
    /// The streams come and go, so a key of another type is only one that has gone.
    bool found;
    /// The least time from a watch that has seen entries to the next.
    Clock::duration linger;
    Log& log;
  };
  explicit Follower(const Dependencies& dependencies);

  /// Before `start`, or afterwards for a stream that has appeared.
  void add(const std::string& key);

  /// Learns the state of its streams, as pages with no entries. It tries again only while Redis
  /// refuses for now.
  void probe(const OnPages& on_pages, const std::function<void(const Error&)>& on_error);
  /// `split` is called if the server wants a read's keys to share a slot. It returns whether others
  /// have taken the streams over, and this has given them up.
  void start(Client client, std::function<bool()> split = {});
  void close();
  /// Closes, and forgets its streams and their problems.
  void give_up();

  /// It is free for other requests until `start`.
  redis::Connection& connection() { return connection_; }
  /// Why a stream cannot be read, if one cannot.
  [[nodiscard]] std::optional<std::string> outage() const;
  [[nodiscard]] std::int64_t outages() const { return outages_; }

 private:
  struct State {
    StreamTag stream;
    std::string key;
    redis::Slot slot;
    PageSize size{};
    /// The link over which it was last read to its end. A replica there is not merely late.
    std::uint64_t link = 0;
    /// Since when the server has ended before the place that is read from.
    std::optional<Clock::time_point> short_since{};
    /// The last entry that it has given. Each read asks for that again, to see that the server is
    /// still one that has it.
    EntryId newest{};
    std::size_t fingerprint = 0;
    /// How many entries had been removed then, and how many added through it.
    std::int64_t removed = 0;
    std::int64_t passed = unknown_count;
    /// It has had entries lately, or is known to have some.
    bool active = true;
    /// It is in line for a page.
    bool queued = false;
    /// When it was last asked for a page that reached its end, unless a later one did not.
    std::optional<Clock::time_point> level_at{};
    /// An entry that a watch has seen, and no page yet.
    EntryId seen{};
    /// Where the position will be once the page in hand has been passed on.
    std::optional<EntryId> ahead{};
    /// Its key has become something other than a stream.
    std::optional<std::string> wrong_type{};
  };
  void enqueue(State& state);
  void enqueue_all();
  [[nodiscard]] Clock::duration skim_pause() const;
  [[nodiscard]] bool always_sweeps() const;
  void sweep(Clock::time_point now);
  [[nodiscard]] EntryId place_of(const State& state) const;
  std::vector<PageQuery> take_queries(bool probes);
  void ask();
  void ask_watch(redis::Request& request);
  struct Asked {
    Clock::time_point at;
    bool watches;
    /// Other streams were in line too, and did not fit.
    bool partial = false;
    bool steady = false;
    std::vector<PageQuery> queries;
  };
  void receive(redis::ReplyReader replies, const Asked& asked);
  Watch::Outcome read_watch(redis::ReplyReader& replies);
  /// Puts those streams in line again whose pages were dropped.
  void read_pages(redis::ReplyReader& replies, std::span<const PageQuery> queries);
  /// Whether the server has gone another way than the one that gave the entry before the page.
  static bool has_forked(const State& state, const Page& page);
  /// Returns whether the live reader carries on from the page's end.
  bool note_page(Page& page, Clock::time_point asked_at);
  void note_wrong_type(State& state, const Error& error);
  void warn_of_outage(const Error& error);
  void note_counters(const Page& page);
  void retry(const Error& error);

  redis::Connection connection_;
  std::string name_;
  bool found_;
  Clock::duration linger_;
  Log& log_;
  Pages pages_;
  Client client_;
  std::function<bool()> split_;
  Watch watch_;
  std::vector<Watch::Place> places_;
  /// The streams in which the last watch has seen an entry.
  std::vector<StreamTag> woken_;
  std::map<StreamTag, State> states_;
  std::deque<StreamTag> queue_;
  /// Those of the last reply, or while it probes, of all so far.
  std::vector<Page> received_;
  Clock::time_point next_sweep_;
  Clock::time_point linger_until_;
  /// The streams that are too short to linger.
  std::set<StreamTag> short_;
  /// A stream in line is known to have entries, so its page does not wait for `linger_until_`.
  bool behind_ = false;
  /// Entries come so often that the next pages will have some, so no watch goes before them.
  bool steady_ = false;
  StreamTag swept_through_ = 0;
  /// It has started, and has no stream to ask for.
  bool idle_ = false;
  Timer timer_;
  Backoff backoff_;
  RetryDeadline retry_deadline_;
  /// A page was dropped, and is to be asked for again at once.
  bool owed_ = false;
  std::optional<std::string> outage_;
  std::int64_t outages_ = 0;
  bool warned_of_counters_ = false;
};

}  // namespace fanhub::stream
