#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "redis/connection.hpp"
#include "stream/backoff.hpp"
#include "stream/page_size.hpp"
#include "stream/pages.hpp"
#include "stream/retry_deadline.hpp"
#include "sync/log.hpp"

namespace fanhub::stream {

/// Follows the ends of some of the streams on one connection, through any outage.
class Follower {
 public:
  struct Client {
    /// Where to read on from.
    std::function<EntryId(std::size_t stream)> position;
    /// Whether the position will be the page's `scanned_through` once the page has been passed on.
    std::function<bool(const Page& page)> continues;
    std::function<void(const Page& page)> on_page;
    /// Whether it is enough for now to know where the streams end. Pages then have one entry.
    std::function<bool()> skims;
  };

  struct Dependencies {
    Executor executor;
    redis::Address address;
    std::span<const std::string> streams;
    Log& log;
  };

  /// `own` are the numbers of its streams, in ascending order.
  Follower(const Dependencies& dependencies, std::span<const std::size_t> own);

  /// Learns the state of its streams. It tries again only while Redis refuses for now.
  void probe(std::function<void(std::span<const Page>)> on_pages,
             std::function<void(const Error&)> on_error);
  void start(Client client);
  void close();

  /// It is free for other requests until `start`.
  redis::Connection& connection() { return connection_; }
  [[nodiscard]] bool clustered() const { return connection_.clustered(); }
  /// Why a stream cannot be read, if one cannot.
  [[nodiscard]] std::optional<std::string> outage() const;
  [[nodiscard]] std::int64_t outages() const { return outages_; }

 private:
  struct State {
    std::size_t stream;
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
    /// Its key has become something other than a stream.
    std::optional<std::string> wrong_type{};
  };

  State& state_of(std::size_t stream);
  void ask(std::span<const Page> unrouted);
  void receive(redis::ReplyReader replies, std::span<const PageQuery> queries);
  /// Whether the server has gone another way than the one that gave the entry before the page.
  static bool has_forked(const State& state, const Page& page);
  void note_page(Page& page);
  /// Appends the streams that woke the blocking read. Returns false if that did not wait.
  bool read_woken(redis::ReplyReader& replies, std::vector<std::size_t>& woken_streams);
  void note_wrong_type(State& state, const Error& error);
  void warn_of_outage(const Error& error);
  void note_counters(const StreamInfo& info);
  void retry(const Error& error);

  redis::Connection connection_;
  std::string name_;
  std::span<const std::string> streams_;
  Log& log_;
  Pages pages_;
  Client client_;
  std::vector<State> states_;
  Clock::time_point next_sweep_;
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
