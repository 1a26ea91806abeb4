#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/log.hpp"
#include "bus/calls.hpp"
#include "bus/settings.hpp"
#include "redis/address.hpp"

namespace fanhub::bus {

class Station;

/// The entrance to a running bus. Thread-safe; no call blocks, and each throws in a forked child.
class Bus {
 public:
  Bus(Settings settings, const std::optional<redis::Address>& redis, std::shared_ptr<Log> log);
  ~Bus();
  Bus(const Bus&) = delete;
  Bus& operator=(const Bus&) = delete;

  /// Ready once there is a session and the root exists. Fails after the session timeout.
  Answer open();
  Order listen(std::string id, Seconds timeout);
  void cancel(const Order& order);
  Answer publish(std::string id, std::string reply);
  Figures stats();
  /// Ready once every request has ended and the session is closed.
  Answer close();

 private:
  Station& station();

  Birthplace birthplace_;
  std::shared_ptr<Station> station_;
};

}  // namespace fanhub::bus
