#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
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

struct Listening {
  /// An address, not a name.
  std::string ip;
  std::uint16_t port = 0;
  bool is_public = false;
  /// Path, content type and body of each static file.
  std::vector<std::tuple<std::string, std::string, std::string>> files;
};

}  // namespace fanhub
