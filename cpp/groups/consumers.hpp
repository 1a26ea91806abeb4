#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "groups/group_consumer.hpp"

namespace fanhub {

/// A hub's workers and pipes, by the caller's name for each. Each has a consumer for every stream.
class Consumers {
 public:
  void start_consumer(std::int64_t id, const ConsumerDependencies& dependencies,
                      const ConsumerOptions& options, const Promise& promise);
  /// Empty for a name that is unknown.
  std::list<GroupConsumer>& consumers(std::int64_t id);
  [[nodiscard]] Stats stats(std::int64_t id);
  /// What keeps any worker or pipe from working, if anything.
  [[nodiscard]] std::optional<std::string> problem() const;
  /// The answer is how many dead letters have been put into the queue.
  void redrive(std::int64_t id, bool force, const Promise& promise);
  /// The answer is the last stats. It comes when Redis has answered the last acknowledgements, or
  /// cannot.
  void stop_consumer(std::int64_t id, const Promise& promise);
  void stop_all();
  [[nodiscard]] bool any_running() const;

 private:
  /// Frees the consumers that have finished. It must not be called from one of them.
  void sweep();

  std::map<std::int64_t, std::list<GroupConsumer>> consumers_;
  std::list<GroupConsumer> nobody_;
};

}  // namespace fanhub
