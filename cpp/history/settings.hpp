#pragma once

#include <memory>
#include <optional>

#include "history/archive_feed.hpp"
#include "hub/settings.hpp"
#include "memory/memory_streams.hpp"
#include "redis/address.hpp"

namespace fanhub {

/// Where a hub's streams are, and how it decodes them.
struct HistorySettings {
  /// One of these two is set.
  std::optional<redis::Address> address;
  std::shared_ptr<memory::MemoryStreams> memory;
  HubSettings hub;
  /// For one reading, if the hub has an archive.
  std::shared_ptr<ArchiveFeed> archive{};
};

}  // namespace fanhub
