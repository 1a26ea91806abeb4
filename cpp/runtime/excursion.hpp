#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "hub/selector.hpp"
#include "record/decoder.hpp"
#include "redis/connection.hpp"
#include "runtime/reading.hpp"
#include "runtime/settings.hpp"
#include "stream/patience.hpp"

namespace fanhub {

/// One visit to a hub's Redis, on the caller's thread: a connection, a decoder, and the doubts
/// that come up on the way.
class Excursion {
 public:
  Excursion(const Settings& hub_settings, const Selector& topics, Reading& result);

  redis::Connection& connection() { return connection_; }
  Executor executor() { return io_.get_executor(); }
  /// Does the I/O until `end` is called. Throws the error that it ended with, or if the reading is
  /// cancelled; nothing that was sent may be waited for after that.
  void run();
  void end(std::optional<Error> failure = std::nullopt);
  /// Calls `again` after a while, or ends with the error if it is final.
  void retry(const Error& error, Timer& timer, std::function<void()> again);
  /// A request has been answered, so any outage is over.
  void note_answer() { patience_.reset(); }
  [[nodiscard]] bool ended() const { return ended_; }

  /// The entry's record, if its topic is wanted. It lasts until the next call.
  std::optional<Record> open(const Entry& entry, std::size_t stream);
  /// Notes something about a stream. Of each kind, the last is told.
  void doubt(std::size_t stream, std::string_view kind, const std::string& predicate);
  /// Moves the doubts so far to the table.
  void add_doubts(table::Table& table);

  const Settings& settings;
  Reading& reading;

 private:
  const Selector& topics_;
  bool all_topics_;
  Decoder decoder_;
  asio::io_context io_{1};
  redis::Connection connection_;
  stream::Patience patience_;
  bool ended_ = false;
  std::optional<Error> failure_;

  std::map<std::pair<std::size_t, std::string_view>, std::string> doubts_;
  std::size_t rejected_ = 0;
  std::string first_rejection_;
};

}  // namespace fanhub
