#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hub/settings.hpp"
#include "redis/address.hpp"
#include "web/timeouts.hpp"

namespace fanhub {

struct Settings {
  /// Empty for a hub without Redis.
  std::optional<redis::Address> address;
  HubSettings hub;
  std::optional<std::string> group;
  std::optional<std::int64_t> maxlen;
  std::vector<std::string> origins;
  std::vector<std::string> hosts;
  web::Timeouts timeouts{};
};

}  // namespace fanhub
