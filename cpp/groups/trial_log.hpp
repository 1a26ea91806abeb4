#pragma once

#include <map>
#include <memory>
#include <vector>

#include "groups/ack_tracker.hpp"
#include "groups/consumer_context.hpp"

namespace fanhub {

/// Keeps Redis's delivery counts in step with the queue's trials, as `Attempts` describes.
class TrialLog {
 public:
  explicit TrialLog(const ConsumerContext& context) : context_(context) {}

  void add(std::vector<TrialNote> notes);
  /// Sends the notes. The queue goes on when Redis has answered, or cannot.
  void write();
  /// Ends every trial, since this process gives up their entries without having crashed. Holds
  /// `until_done` meanwhile.
  void call_off(const std::shared_ptr<void>& until_done);
  /// Sends again the ends that Redis has not confirmed.
  void retry();

 private:
  struct Open {
    Attempts before;
    bool ended = false;
  };

  void send(std::vector<TrialNote> notes);

  const ConsumerContext& context_;
  /// The entries whose count in Redis may be that of a trial.
  std::map<EntryId, Open> open_;
  std::vector<TrialNote> unsent_;
  int unanswered_ = 0;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace fanhub
