#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "queue/retry_policy.hpp"
#include "queue/store.hpp"
#include "queue/trial.hpp"
#include "sync/future.hpp"
#include "sync/signal.hpp"

namespace fanhub::queue {

struct Options {
  /// With 0, whatever arrives is due at once.
  Duration period{};
  std::size_t batch_size = 0;
  std::size_t max_keys = 0;
  Duration wait_for_busy{};
  /// As for RetryPolicy.
  int attempts = 2;
  Duration give_up_after{};
};

/// Merges values by key, and hands them out in batches. It has no thread and no clock of its own:
/// one writer calls `next`, writes the batch, and reports. It is ready when the writer should look.
/// Thread-safe. Opaque values that leave go to the caller, or wait in `take_discards`.
class Queue final : public Signal {
 public:
  explicit Queue(const Options& options);

  // For producers. Unless `force` is set, a call is refused, and changes nothing, while the queue
  // is not open, or is full and the key is new.

  enum class Result : std::uint8_t { refused, stored, unchanged, not_a_number };

  /// Swaps `value` for the one that it displaces, if that is opaque.
  Result put(std::string_view key, Opaque& value, bool force);
  Result try_add(std::string_view key, Opaque value, bool force);
  /// Refuses with `not_a_number` if the sum is not one that the queue can keep.
  Result increment(std::string_view key, const Value& by, bool force);
  /// For those sums. `make` is called, under the lock, with the open value, and returns whether to
  /// store `value` in its place.
  Result replace_if(std::string_view key, const std::function<bool(const Value&)>& make,
                    Opaque value, bool force);
  /// Shows the key's open value, under the lock, and lends it. If there is none, `value` becomes
  /// it, or if that is null too, `loan` stays null.
  Result lend(std::string_view key, Opaque value, const std::function<void(const Value&)>& show,
              std::shared_ptr<Loan>& loan, bool force);
  void give_back(Loan& loan);
  bool try_remove(std::string_view key);
  /// Puts them all in one step, whatever the limit. Returns false if the queue is not open.
  bool put_all(std::span<std::pair<std::string, std::unique_ptr<Delivery>>> deliveries);
  /// A delivery's `Hold` has gone.
  void resume();

  // For whoever runs it.

  void open(Time now);
  /// Takes no more, and from `force_at` on writes borrowed values as they stand.
  void seal(Time force_at);
  void trigger();
  /// Answered with true when all that is queued now has left, or with false when that cannot be.
  /// Meanwhile attempts alone decide which of the caller's values are poison. It does not wait for
  /// a delivery that fails while others succeed.
  std::shared_ptr<Future> flush(Time now);
  /// Answered when a new key may fit.
  std::shared_ptr<Future> room();
  using Show = std::function<void(std::string_view key, const Value& value, Origin origin)>;
  /// Shows every value, under the lock. Each key's are in order.
  void for_each(const Show& show) const;
  std::vector<Opaque> take_discards();
  /// Drops every value, once the writer has stopped. Deliveries are not reported as done.
  void clear();

  // For the writer.

  /// Starts a batch and shows its values, under the lock. Returns false if none is due.
  bool next(Time now, const Show& show);
  /// When to call `next` again, at the latest.
  [[nodiscard]] Time due() const;
  /// Keys whose borrowers have now held up a write for too long.
  std::vector<std::string> take_overdue(Time now);
  /// Ends the batch. If its items were tried one by one, `failed` lists those that failed, and the
  /// last `untried` ones come again.
  void succeeded(Time now, std::span<const std::size_t> failed = {}, std::size_t untried = 0);
  /// Ends the batch, unless it is poison; then this returns true, and `resolve_poison` must follow.
  bool failed(Time now);
  /// Poison leaves if it was `reported`, or if its source can take it. Returns whether it did.
  bool resolve_poison(bool reported, const std::string& reason, Time now);

  struct Load {
    bool open;
    bool full;
    std::size_t keys;
    std::size_t untried;
    /// What the last batch took for each item.
    Duration per_item;
    /// When the batch that is being written began.
    std::optional<Time> busy_since;
  };
  [[nodiscard]] Load load() const;
  [[nodiscard]] Stats stats() const;

 private:
  struct Flush {
    std::weak_ptr<Future> answer;
    std::uint64_t number;
    std::uint64_t boundary;
    std::size_t left;
  };

  [[nodiscard]] bool ready() const override { return wake_; }
  void wake(Lock held);
  KeyState* admit(std::string_view key, bool force);
  KeyState* writable(std::string_view key, bool force);
  Value replace(KeyState& key_state, Value value);
  void discard(Value value);
  void supersede(KeyState& key_state);
  void on_leave(std::uint64_t stamp, std::uint64_t skipped_by_flush);
  void answer_waiters(bool stuck);
  std::optional<Batch> choose(Time now);
  [[nodiscard]] bool stuck(Time now);
  [[nodiscard]] bool patient(const Item& item) const;
  void fail(const ItemPtr& item, bool alone);
  Batch end_batch(Time now, std::size_t untried = 0);

  Options options_;
  Store store_;
  RetryPolicy retry_policy_;
  Trial trial_;
  bool open_ = false;
  bool wake_ = false;
  bool triggered_ = false;
  Time force_at_ = Time::max();

  /// Values with a stamp up to this belong to the cycle.
  std::uint64_t boundary_ = 0;
  Time cycle_at_;
  Time fresh_at_;
  Time look_at_;
  bool fresh_first_ = false;
  std::vector<ItemPtr> untried_;
  std::optional<Batch> writing_;
  Time writing_since_;

  std::vector<Flush> flushes_;
  std::uint64_t flush_count_ = 0;
  std::weak_ptr<Future> room_;
  std::vector<Opaque> discards_;

  Duration per_item_{};
  std::int64_t written_ = 0;
  std::int64_t batches_ = 0;
  std::int64_t failures_ = 0;
  std::int64_t poisoned_ = 0;
};

}  // namespace fanhub::queue
