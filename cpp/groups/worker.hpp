#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "groups/group_consumer.hpp"
#include "hub/scanner.hpp"

namespace fanhub {

/// What `consume` or `pipe` starts: a GroupConsumer for each of the hub's streams.
class Worker final : public StreamListener {
 public:
  static constexpr const char* noun = "worker";

  Worker(const ConsumerDependencies& dependencies, const ConsumerOptions& options);

  /// Answers once the group exists in every stream. A new one starts at `since`.
  void open(const Start& since, const Promise& promise);
  void on_added(const std::string& key) override;
  void on_grown(StreamTag stream) override;
  void on_ended(const EndedStream& ended) override;
  void advance();
  void stop_reading();
  /// The answer is how many dead letters have been put into the queue.
  void redrive(bool force, const Promise& promise);
  /// The answer, if there is a promise, is the last stats. It comes when Redis has answered the
  /// last acknowledgements, or cannot. With `hands_on`, others may then take over at once.
  void close(bool hands_on, const Promise& promise);

  [[nodiscard]] const ConsumerOptions& options() const { return options_; }
  [[nodiscard]] Stats stats() const;
  /// What keeps it from working, if anything.
  [[nodiscard]] std::optional<std::string> problem() const;
  [[nodiscard]] bool running() const { return !closed_; }
  /// It may be destroyed, though not from within one of its own calls.
  [[nodiscard]] bool finished() const;

 private:
  /// The streams whose consumers have been woken. Thread-safe.
  struct Woken {
    std::mutex mutex;
    std::set<StreamTag> streams;
  };

  void open_with_prefix(const std::string& prefix, const Start& since, const Promise& promise);
  void open_consumers(const Start& since, const std::function<void()>& on_open,
                      const Promise& promise);
  GroupConsumer& add_consumer(const std::string& key);
  void forget_finished();
  /// Those of the consumers that have closed by themselves, with every name in them.
  [[nodiscard]] Stats ended_stats() const;

  ConsumerDependencies dependencies_;
  ConsumerOptions options_;
  /// Only for a hub that may have many streams.
  std::optional<ReadScheduler> scheduler_;
  std::shared_ptr<Woken> woken_ = std::make_shared<Woken>();
  std::map<StreamTag, std::unique_ptr<GroupConsumer>> consumers_;
  /// Consumers of ended streams, which may close by themselves: the streams of those that are still
  /// above, those that another has replaced there, and the last stats of all.
  std::set<StreamTag> ending_;
  std::vector<std::unique_ptr<GroupConsumer>> replaced_;
  std::shared_ptr<Stats> ended_stats_ = std::make_shared<Stats>();
  bool follows_streams_ = false;
  bool closed_ = false;
};

}  // namespace fanhub
