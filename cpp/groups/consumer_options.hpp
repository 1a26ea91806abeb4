#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "position/position.hpp"
#include "queue/queue.hpp"
#include "record/filter.hpp"

namespace fanhub {

/// Which group a consumer reads, and into which queue.
struct ConsumerOptions {
  std::shared_ptr<queue::Queue> queue;
  std::string group;
  /// Unique to this consumer.
  std::string name;
  std::chrono::milliseconds claim_after{};
  /// An entry that has ended its process on this many deliveries is a dead letter.
  int max_attempts = 0;
  /// For a pipe: the fields that make an entry's key, which is a tuple unless it is `bare`. One
  /// consumer at a time reads, in order. Without any, consumers share the entries, each its own
  /// key. An empty name stands for the topic.
  std::vector<std::string> key_fields;
  bool bare_key = false;
  /// Records that do not match need nothing but to be acknowledged.
  Filter where{};

  [[nodiscard]] bool is_pipe() const { return !key_fields.empty(); }
};

}  // namespace fanhub
