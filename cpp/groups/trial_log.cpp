#include "groups/trial_log.hpp"

#include <utility>

namespace fanhub {

void TrialLog::add(std::vector<TrialNote> notes) {
  for (TrialNote& note : notes) {
    open_[note.id] = {.before = note.before, .ended = !note.during};
    unsent_.push_back(std::move(note));
  }
}

void TrialLog::write() { send(std::exchange(unsent_, {})); }

void TrialLog::call_off(const std::shared_ptr<void>& until_done) {
  std::vector<TrialNote> notes;
  notes.reserve(open_.size());
  for (const auto& [id, open] : open_) {
    notes.push_back({.id = id, .before = open.before, .during = {}, .hold = until_done});
  }
  unsent_.clear();
  add(std::move(notes));
  write();
}

void TrialLog::retry() {
  if (unanswered_ > 0) return;
  std::vector<TrialNote> notes;
  for (const auto& [id, open] : open_) {
    if (open.ended) notes.push_back({.id = id, .before = open.before, .during = {}, .hold = {}});
  }
  send(std::move(notes));
}

void TrialLog::send(std::vector<TrialNote> notes) {
  if (notes.empty()) return;
  std::vector<stream::GroupCommands::Pending> counts;
  counts.reserve(notes.size());
  for (const TrialNote& note : notes) {
    counts.push_back({.id = note.id, .deliveries = note.during.value_or(note.before).count});
  }
  ++unanswered_;
  const auto on_answer =
      [this, alive = std::weak_ptr(alive_),
       sent = std::make_shared<std::vector<TrialNote>>(std::move(notes))](const Error* error) {
        if (alive.expired()) return;
        --unanswered_;
        for (const TrialNote& note : std::exchange(*sent, {})) {
          const auto open = open_.find(note.id);
          if (error == nullptr && !note.during && open != open_.end() && open->second.ended) {
            open_.erase(open);
          }
        }
        // A consumer that has closed has no queue.
        if (!context_.options.queue) return;
        context_.options.queue->resume();
        if (error != nullptr) context_.warn(*error);
      };
  context_.commands.recount(
      context_.writer, counts, [on_answer] { on_answer(nullptr); },
      [on_answer](const Error& error) { on_answer(&error); });
}

}  // namespace fanhub
