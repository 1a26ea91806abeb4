#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <span>
#include <string>

#include "stream/follower.hpp"

namespace fanhub::stream {

/// Follows the ends of the streams, through any outage. That takes one connection, or on a Cluster
/// one for each slot, since a blocking read cannot span slots.
class LiveReader {
 public:
  using Client = Follower::Client;

  LiveReader(const Executor& executor, const redis::Address& address,
             std::span<const std::string> streams, Log& log);

  /// Learns the state of every stream, as Follower::probe does.
  void probe(std::function<void(std::span<const Page>)> on_pages,
             std::function<void(const Error&)> on_error);
  /// As `stream::describe_database`. Only before `start`.
  void describe_database(std::function<void(const std::string&)> on_done);
  void start(const Client& client);
  void close();

  /// Why a stream cannot be read, if one cannot.
  [[nodiscard]] std::optional<std::string> outage() const;
  [[nodiscard]] std::int64_t outages() const;

 private:
  Follower::Dependencies dependencies_;
  std::list<Follower> followers_;
};

}  // namespace fanhub::stream
