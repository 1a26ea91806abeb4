#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "history/settings.hpp"
#include "history/table_channel.hpp"
#include "position/selector.hpp"
#include "record/decoder.hpp"
#include "redis/connection.hpp"
#include "stream/backward_scan.hpp"
#include "stream/retry_deadline.hpp"

namespace fanhub {

/// What one call of `history`, `topics` or `inspect` reads with: a connection to Redis, an event
/// loop that runs on the calling thread, a decoder, and the warnings for its table.
class HistorySession {
 public:
  HistorySession(const HistorySettings& hub_settings, const Selector& topics, TableChannel& result);

  redis::Connection& connection() { return connection_; }
  Executor executor() { return io_.get_executor(); }
  /// Does the I/O until `end` is called. Throws the error that it ended with, or if the reading is
  /// cancelled; nothing that was sent may be waited for after that.
  void run();
  void end(std::optional<Error> failure = std::nullopt);
  /// Calls `again` after a while, or ends with the error if it is final.
  void retry(const Error& error, Timer& timer, std::function<void()> again);
  /// A request has been answered, so any outage is over.
  void note_answer() { retry_deadline_.reset(); }
  [[nodiscard]] bool ended() const { return ended_; }

  /// As `Decoder::decode`, for the session's topics.
  template <class Visit>
  void decode(const Entry& entry, std::size_t stream, Visit visit) {
    const auto wanted = [this](auto topic) { return all_topics_ || topics_.matches(topic); };
    if (!decoder_.decode(entry, settings.hub.streams[stream], wanted, visit)) reject(entry);
  }
  /// Adds the warning "the stream KEY `predicate`". It replaces an earlier one of the same kind.
  void warn(std::size_t stream, std::string_view kind, const std::string& predicate);
  /// The stream does not exist. `warn_of_absent` will say so.
  void note_absent(std::size_t stream) { absent_.push_back(stream); }
  /// Asks Redis which streams there are instead. Not while `run` runs.
  void warn_of_absent();
  /// Reads a stream from its end, with a page on its way while `visit` has the last one. That
  /// returns whether it wants more.
  void read_backwards(stream::BackwardScan& scan, std::size_t most,
                      const std::function<bool(std::span<const Entry>)>& visit);
  /// For the last table.
  void warn_of_unmet_options(table::Table& table) const;
  /// Moves the warnings so far to the table.
  void add_warnings(table::Table& table);

  const HistorySettings& settings;
  TableChannel& channel;

 private:
  void reject(const Entry& entry);

  const Selector& topics_;
  bool all_topics_;
  Decoder decoder_;
  asio::io_context io_{1};
  redis::Connection connection_;
  stream::RetryDeadline retry_deadline_;
  bool ended_ = false;
  std::optional<Error> failure_;

  std::map<std::pair<std::size_t, std::string_view>, std::string> warnings_;
  std::vector<std::size_t> absent_;
  std::size_t rejected_ = 0;
  std::string first_rejection_;
};

}  // namespace fanhub
