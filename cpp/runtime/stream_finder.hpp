#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "hub/hub.hpp"
#include "stream/prefix_search.hpp"
#include "stream/retry_deadline.hpp"

namespace fanhub {

/// Searches Redis again and again for the streams of a hub's prefix, on a connection of its own.
class StreamFinder {
 public:
  StreamFinder(const Executor& executor, const redis::Address& address, const std::string& prefix,
               Hub& hub, Log& log);

  /// The first search. It tries again only while Redis refuses for now.
  void find(const std::function<void(const std::set<std::string>& keys)>& on_keys,
            const std::function<void(const Error&)>& on_error);
  /// From now on it adds the streams that appear to the hub, and tells of each.
  void start(std::function<void(const std::string& key)> on_added);
  /// A subscriber may be waiting for a search.
  void on_demand();
  /// The search that is under way may have seen the stream that has just ended.
  void note_ended(StreamTag stream) { ended_.insert(stream); }
  void stop();

  [[nodiscard]] const std::optional<std::string>& problem() const { return problem_; }

 private:
  void search();
  void take(const stream::KeyList& list);
  void rest();

  std::string prefix_;
  Hub& hub_;
  Log& log_;
  redis::Connection connection_;
  stream::PrefixSearch search_{connection_, prefix_};
  Timer timer_;
  stream::RetryDeadline retry_deadline_;
  /// Empty unless it has started.
  std::function<void(const std::string&)> on_added_;
  Clock::time_point began_at_;
  Clock::time_point ended_at_;
  bool searching_ = false;
  std::set<StreamTag> ended_;
  std::optional<std::string> problem_;
};

}  // namespace fanhub
