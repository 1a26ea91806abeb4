#pragma once

#include <memory>
#include <optional>
#include <string>

#include "bus/calls.hpp"
#include "bus/settings.hpp"
#include "redis/address.hpp"
#include "sync/log.hpp"

namespace fanhub::bus {

class BusCore;

/// The entrance to a running bus. Thread-safe; no call blocks, and each throws in a forked child.
class Bus {
 public:
  Bus(Settings settings, const std::optional<redis::Address>& redis, std::shared_ptr<Log> log);
  ~Bus();
  Bus(const Bus&) = delete;
  Bus& operator=(const Bus&) = delete;

  /// Ready once there is a session and the root exists. Fails after the session timeout.
  FuturePtr open();
  PendingReply listen(std::string id, Seconds timeout);
  void cancel(const PendingReply& pending);
  FuturePtr publish(std::string id, std::string reply);
  Stats stats();
  /// Ready once every request has ended and the session is closed.
  FuturePtr close();

 private:
  BusCore& core();

  ForkGuard fork_guard_;
  std::shared_ptr<BusCore> core_;
};

}  // namespace fanhub::bus
