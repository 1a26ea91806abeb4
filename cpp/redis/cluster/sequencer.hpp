#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "redis/cluster/cluster_request.hpp"

namespace fanhub::redis {

/// Has a Cluster carry out the commands for each key in order. A node can redirect one command of
/// a pipeline and accept the next, so each key has only one transaction in flight, which is
/// accepted or redirected as a whole. It takes in the commands that have waited meanwhile, of any
/// request. A user who may not use transactions has one command in flight. No I/O.
class Sequencer {
 public:
  explicit Sequencer(std::function<void(Request)> send) : send_(std::move(send)) {}

  /// Each command has one key, and none is part of a transaction.
  void send(Request request);

 private:
  struct Command {
    std::shared_ptr<ClusterRequest> cluster_request;
    std::size_t unit;

    [[nodiscard]] std::string_view bytes() const { return cluster_request->units()[unit].bytes; }
  };
  /// One key's unanswered commands. The first ones are in flight.
  struct KeyQueue {
    std::deque<Command> commands;
    std::size_t in_flight = 0;
  };
  enum class Transactions : std::uint8_t { untried, allowed, refused };
  /// For each command that was in flight, its reply, or nothing if it must be sent again.
  using Answers = std::vector<std::optional<ReplyReader>>;

  void advance(const std::string& key);
  [[nodiscard]] std::size_t batch_size(const KeyQueue& queue) const;
  Answers read_transaction(ReplyReader replies, std::size_t count);
  void settle(const std::string& key, const Answers& answers);
  /// Fails all of the key's commands, so that none is carried out behind one that was not.
  void fail(const std::string& key, const Error& error);

  std::function<void(Request)> send_;
  std::map<std::string, KeyQueue, std::less<>> queues_;
  Transactions transactions_ = Transactions::untried;
};

}  // namespace fanhub::redis
