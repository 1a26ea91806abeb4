#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "record/decoder.hpp"

namespace fanhub {

struct HubSettings {
  /// Empty for a hub without Redis.
  std::vector<std::string> streams;
  Layout layout;
  /// Keep the last record per topic and value of this field; if it is empty, per topic.
  std::optional<std::string> retain;
  std::int64_t max_replay = 0;
  /// Bytes that wait for one subscriber.
  std::size_t max_buffer = 0;
  /// Bytes that wait for all of them together.
  std::size_t max_buffered = 0;
  std::size_t max_retained = 0;
};

}  // namespace fanhub
