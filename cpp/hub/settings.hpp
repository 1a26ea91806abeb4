#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "record/decoder.hpp"
#include "record/stream_keys.hpp"

namespace fanhub {

struct HubSettings {
  StreamKeys streams;
  Layout layout;
  /// Keep the last record per topic and value of this field; if it is empty, per topic.
  std::optional<std::string> retain;
  std::int64_t max_replay = 0;
  /// Bytes that wait for one subscriber.
  std::size_t max_buffer = 0;
  /// Bytes that wait for all of them together.
  std::size_t max_buffered = 0;
  std::size_t max_retained = 0;
  /// How long a reader of Redis waits after entries, before it reads again.
  std::chrono::microseconds linger{};

  /// Whether each stream is one topic, so that a subscriber has no need of the others.
  [[nodiscard]] bool keys_are_topics() const { return layout.topic_fields.empty(); }
  /// Whether a subscriber's positions leave those others out.
  [[nodiscard]] bool narrows_positions() const {
    return keys_are_topics() && streams.may_be_many();
  }
};

}  // namespace fanhub
