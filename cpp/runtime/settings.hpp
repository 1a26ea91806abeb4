#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hub/settings.hpp"
#include "memory/memory_streams.hpp"
#include "net/timeouts.hpp"
#include "redis/address.hpp"

namespace fanhub {

struct Settings {
  bool in_memory = false;
  /// One of these two says where the streams are, in the settings of a hub that has started.
  std::optional<redis::Address> address;
  std::shared_ptr<memory::MemoryStreams> memory;
  HubSettings hub;
  std::optional<std::string> group;
  /// How long the group keeps a place that has no reader.
  std::chrono::milliseconds abandon_after = std::chrono::days(7);
  std::optional<std::int64_t> maxlen;
  std::vector<std::string> origins;
  std::vector<std::string> hosts;
  Timeouts timeouts{};
};

}  // namespace fanhub
