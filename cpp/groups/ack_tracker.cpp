#include "groups/ack_tracker.hpp"

#include <algorithm>
#include <utility>

#include "record/json_writer.hpp"
#include "record/packed.hpp"

namespace fanhub {

struct AckTracker::Shared {
  /// Once anyone has seen it lapse, and so may have dropped a delivery, it stays lapsed.
  bool valid() {
    const queue::Time limit = until;
    if (limit != queue::Time::max() && queue::Time::clock::now() > limit) ended = true;
    return !ended;
  }

  template <class Change>
  void tell(Change change) {
    std::unique_lock lock(mutex);
    const bool first = !std::exchange(told, true);
    change();
    lock.unlock();
    if (first && !ended) on_news();
  }

  Mode mode = Mode::any_order;
  std::function<void()> on_news;
  std::atomic<queue::Time> until = queue::Time::max();
  std::atomic<bool> ended = false;
  std::atomic<std::size_t> bytes = 0;
  std::atomic<std::size_t> failing = 0;
  std::atomic<std::size_t> failing_bytes = 0;
  std::atomic<std::size_t> suspects = 0;
  /// In order: so many entries wait to be acknowledged that reading will soon stop.
  std::atomic<bool> held_up = false;
  std::mutex mutex;
  bool told = false;
  std::vector<EntryId> done;
  std::vector<EntryId> failed;
  std::vector<TrialNote> trials;
  std::vector<Poison> poison;
  /// Only for the I/O thread.
  Bytes scratch;
};

/// Its record follows it in one allocation, which another thread will have to free.
class AckTracker::TrackedDelivery final : public queue::Delivery {
 public:
  static void* operator new(std::size_t size, std::string_view packed) {
    return ::operator new(size + packed.size());
  }
  // NOLINTNEXTLINE(misc-new-delete-overloads): the default one would be told the wrong size
  static void operator delete(void* memory) { ::operator delete(memory); }

  TrackedDelivery(std::shared_ptr<Shared> shared, std::shared_ptr<Siblings> siblings,
                  std::string_view packed)
      : shared_(std::move(shared)), siblings_(std::move(siblings)) {
    char* const tail = reinterpret_cast<char*>(this) + sizeof(TrackedDelivery);
    copy_text(packed, tail);
    bytes = std::string_view(tail, packed.size());
    shared_->bytes += bytes.size();
  }
  TrackedDelivery(const TrackedDelivery&) = delete;
  TrackedDelivery& operator=(const TrackedDelivery&) = delete;
  ~TrackedDelivery() override {
    shared_->bytes -= bytes.size();
    note_tried();
  }

  void suspect(Attempts attempts, Suspicion how) {
    suspicion = how;
    attempts_ = attempts;
    untried_suspect_ = true;
    ++shared_->suspects;
  }

  [[nodiscard]] bool valid() const override {
    return shared_->valid() && !(failing_ && shared_->mode == Mode::one_try);
  }

  void done() override {
    note_tried();
    note_settled();
    finish(std::nullopt);
  }

  void failed() override {
    if (std::exchange(failing_, true)) return;
    ++shared_->failing;
    shared_->failing_bytes += bytes.size();
    if (shared_->mode == Mode::one_try) {
      dead_letter({});
    } else if (shared_->mode == Mode::in_order && !siblings_) {
      shared_->tell([this] { shared_->failed.push_back(id()); });
    }
  }

  [[nodiscard]] bool may_wait() const override {
    if (siblings_ && shared_->held_up) return false;
    return shared_->failing < max_entries / 4 * 3 && shared_->failing_bytes < max_bytes / 4 * 3;
  }

  void begin_trial(bool alone, const Hold& hold) override {
    tell_trial(attempts_.on_trial(alone), hold);
  }

  void end_trial(const Hold& hold) override {
    note_tried();
    tell_trial(std::nullopt, hold);
  }

  void dead_letter(const std::string& reason) override {
    note_settled();
    std::vector<Field> fields;
    const Record record = Packed(bytes.data()).unpack(fields);
    // A letter that is made from this has no payload, so the fields beside it go inside.
    std::ranges::rotate(fields, fields.begin() + std::ssize(record.fields));
    Bytes json;
    write_json(json, fields);
    finish(Poison{.id = record.id, .reason = reason, .json = std::string(json.view())});
  }

 private:
  [[nodiscard]] EntryId id() const { return Packed(bytes.data()).id(); }

  void finish(std::optional<Poison> poison) {
    shared_->tell([&] {
      if (siblings_) {
        if (poison) add_poison(*siblings_, *poison);
        if (--siblings_->unfinished > 0) return;
        poison = std::move(siblings_->poison);
      }
      if (poison) {
        shared_->poison.push_back(std::move(*poison));
      } else {
        shared_->done.push_back(id());
      }
    });
  }

  /// The entry keeps an array of the records, the reason of the first, and why it does not fit.
  static void add_poison(Siblings& siblings, const Poison& poison) {
    if (!siblings.poison) siblings.poison = {.id = poison.id, .reason = {}, .json = {}};
    std::string& json = siblings.poison->json;
    if (json.empty()) {
      json = "[";
      std::string& reason = siblings.poison->reason;
      reason = poison.reason + (reason.empty() ? "" : "; and ") + reason;
    } else {
      json.back() = ',';
    }
    (json += poison.json) += ']';
  }

  void note_tried() {
    if (std::exchange(untried_suspect_, false)) --shared_->suspects;
  }

  void note_settled() {
    if (!failing_) return;
    --shared_->failing;
    shared_->failing_bytes -= bytes.size();
  }

  void tell_trial(std::optional<Attempts> during, const Hold& hold) {
    shared_->tell([&] {
      // Nobody would collect the note, and its hold would stop the queue.
      if (shared_->ended) return;
      shared_->trials.push_back({.id = id(), .before = attempts_, .during = during, .hold = hold});
    });
  }

  bool untried_suspect_ = false;
  bool failing_ = false;
  Attempts attempts_;
  std::shared_ptr<Shared> shared_;
  /// Null if the record is its entry's only one.
  std::shared_ptr<Siblings> siblings_;
};

AckTracker::AckTracker(Mode mode, std::function<void()> on_news)
    : in_order_(mode == Mode::in_order), shared_(std::make_shared<Shared>()) {
  shared_->mode = mode;
  shared_->on_news = std::move(on_news);
}

AckTracker::~AckTracker() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->ended = true;
  shared_->trials.clear();
}

void AckTracker::extend(queue::Time until) { shared_->until = until; }
bool AckTracker::valid() const { return shared_->valid(); }
std::size_t AckTracker::bytes() const { return shared_->bytes; }
std::size_t AckTracker::failing() const { return shared_->failing; }
std::size_t AckTracker::suspects() const { return shared_->suspects; }

void AckTracker::enter(EntryId id, bool settled) {
  if (!settled) open_.insert(id);
  if (settled || in_order_) order_.push_back(id);
}

std::unique_ptr<queue::Delivery> AckTracker::issue(const Record& record,
                                                   std::shared_ptr<Siblings>& siblings,
                                                   Attempts attempts, Suspicion suspicion) {
  if (!siblings && (record.index > 0 || !record.last_of_entry))
    siblings = std::make_shared<Siblings>();
  if (siblings) ++siblings->unfinished;
  shared_->scratch.clear();
  pack(shared_->scratch, record);
  const std::string_view packed = shared_->scratch.view();
  std::unique_ptr<TrackedDelivery> delivery(new (packed)
                                                TrackedDelivery(shared_, siblings, packed));
  if (suspicion != Suspicion::none) delivery->suspect(attempts, suspicion);
  return delivery;
}

void AckTracker::settle(EntryId id) {
  if (open_.erase(id) == 0) return;
  if (!in_order_) order_.push_back(id);
  if (!failed_.empty()) failed_.erase(id);
  if (!aside_.empty() && aside_.erase(id) > 0) returned_.push_back(id);
}

std::vector<TrialNote> AckTracker::collect(std::deque<Poison>& poison) {
  std::unique_lock lock(shared_->mutex);
  shared_->told = false;
  const std::vector<EntryId> done = std::exchange(shared_->done, {});
  const std::vector<EntryId> failed = std::exchange(shared_->failed, {});
  std::vector<TrialNote> trials = std::exchange(shared_->trials, {});
  for (Poison& each : std::exchange(shared_->poison, {})) poison.push_back(std::move(each));
  lock.unlock();
  failed_.insert(failed.begin(), failed.end());
  for (const EntryId id : done) settle(id);
  return trials;
}

void AckTracker::take_settled(std::vector<EntryId>& ids) {
  ids.insert(ids.end(), returned_.begin(), returned_.end());
  returned_.clear();
  for (; !order_.empty(); order_.pop_front()) {
    const EntryId id = order_.front();
    if (!in_order_ || !open_.contains(id)) {
      ids.push_back(id);
    } else if (failed_.erase(id) > 0) {
      aside_.insert(id);
    } else {
      break;
    }
  }
  shared_->held_up = in_order_ && order_.size() >= max_entries / 4 * 3;
}

}  // namespace fanhub
