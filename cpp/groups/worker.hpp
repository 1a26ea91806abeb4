#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "groups/group_consumer.hpp"

namespace fanhub {

/// What `consume` or `pipe` starts: a GroupConsumer for each of the hub's streams.
class Worker {
 public:
  static constexpr const char* noun = "worker";

  Worker(const ConsumerDependencies& dependencies, const ConsumerOptions& options);

  /// Answers once the group exists in every stream.
  void open(const Promise& promise);
  void advance();
  void stop_reading();
  /// The answer is how many dead letters have been put into the queue.
  void redrive(bool force, const Promise& promise);
  /// The answer, if there is a promise, is the last stats. It comes when Redis has answered the
  /// last acknowledgements, or cannot. With `hands_on`, others may then take over at once.
  void close(bool hands_on, const Promise& promise);

  [[nodiscard]] Stats stats() const;
  /// What keeps it from working, if anything.
  [[nodiscard]] std::optional<std::string> problem() const;
  [[nodiscard]] bool running() const { return !consumers_.front()->closed(); }
  /// It may be destroyed, though not from within one of its own calls.
  [[nodiscard]] bool finished() const;

 private:
  std::vector<std::unique_ptr<GroupConsumer>> consumers_;
};

}  // namespace fanhub
