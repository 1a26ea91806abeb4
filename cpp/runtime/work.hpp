#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hub/position.hpp"
#include "queue/queue.hpp"

namespace fanhub {

/// Reading a consumer group into a queue, and acknowledging what leaves it.
struct Work {
  std::shared_ptr<queue::Queue> queue;
  std::string group;
  /// Unique to this member.
  std::string member;
  /// Where a new group starts. Empty for the end.
  Start since;
  std::chrono::milliseconds claim_after{};
  /// An entry that has ended its process on this many deliveries is a dead letter.
  int max_attempts = 0;
  /// For a pipe: the fields that make an entry's key, which is a tuple unless it is `bare`. One
  /// member at a time reads, in order. Without any, members share the entries, each its own key.
  /// An empty name stands for the topic.
  std::vector<std::string> key_fields;
  bool bare_key = false;

  [[nodiscard]] bool is_pipe() const { return !key_fields.empty(); }
};

}  // namespace fanhub
