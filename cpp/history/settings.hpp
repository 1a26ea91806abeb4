#pragma once

#include "hub/settings.hpp"
#include "redis/address.hpp"

namespace fanhub {

/// Where a hub's streams are, and how it decodes them.
struct HistorySettings {
  redis::Address address;
  HubSettings hub;
};

}  // namespace fanhub
