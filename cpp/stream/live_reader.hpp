#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <string>

#include "stream/follower.hpp"

namespace fanhub::stream {

/// Follows the ends of the streams, through any outage. That takes one connection. A blocking read
/// cannot span a Cluster's slots, so a few of those get one each, and more are polled.
class LiveReader {
 public:
  using Client = Follower::Client;

  LiveReader(const Executor& executor, const redis::Address& address, const StreamKeys& streams,
             Clock::duration linger, Log& log);

  /// For a stream that has been found.
  void add(const std::string& key) { followers_.front().add(key); }

  /// Learns the state of every stream, as Follower::probe does.
  void probe(const Follower::OnPages& on_pages, const std::function<void(const Error&)>& on_error);
  /// As `stream::describe_database`. Only before `start`.
  void describe_database(std::function<void(const std::string&)> on_done);
  void start(const Client& client);
  void close();

  /// Why a stream cannot be read, if one cannot.
  [[nodiscard]] std::optional<std::string> outage() const;
  [[nodiscard]] std::int64_t outages() const;

 private:
  /// As in `Follower::start`.
  bool split(const Client& client);

  const StreamKeys& streams_;
  Follower::Dependencies dependencies_;
  std::list<Follower> followers_;
};

}  // namespace fanhub::stream
