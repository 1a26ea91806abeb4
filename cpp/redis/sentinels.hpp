#pragma once

#include <functional>
#include <memory>

#include "redis/node_probe.hpp"

namespace fanhub::redis {

/// Asks Sentinels where the master is.
class Sentinels {
 public:
  using OnMaster = std::function<void(const Node& master)>;

  Sentinels(const Executor& executor, const Address& address, const Sentinel& sentinel);

  /// `on_master` may throw an Error, to have the next Sentinel asked.
  void find(OnMaster on_master, std::function<void(const Error&)> on_error);
  /// Keeps asking, until the next `find` or `stop`. A master that has been replaced goes on taking
  /// writes, and losing them, for some seconds or for as long as it is cut off.
  void watch(const OnMaster& on_master);
  /// What was found is no master. The Sentinel that named it may be cut off, so another is next.
  void demote() { probe_.demote(); }
  void stop();

 private:
  void ask(OnMaster on_master, std::function<void(const Error&)> on_error);

  std::string service_;
  NodeProbe probe_;
  Timer timer_;
  /// A timer's handler may already be queued when the timer is cancelled.
  std::shared_ptr<OnMaster> watcher_;
};

}  // namespace fanhub::redis
