#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "queue/item.hpp"
#include "record/record.hpp"

namespace fanhub {

/// An entry that belongs in the dead letters.
struct Poison {
  EntryId id;
  std::string reason;
  /// The record as JSON, in case the entry has been trimmed by then.
  std::string json;
};

/// Which of a group's entries a member holds, and which it may acknowledge. It belongs to the I/O
/// thread, and hears from the deliveries that it issues on any thread. They are void once it ends.
class Ledger {
 public:
  /// `in_order` acknowledges an entry only after all earlier ones. `on_news` is called, from any
  /// thread, when `collect` has something to do.
  Ledger(bool in_order, std::function<void()> on_news);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger();

  /// Deliveries are void after this time too.
  void extend(queue::Time until);
  [[nodiscard]] bool valid() const;

  [[nodiscard]] bool holds(EntryId id) const { return open_.contains(id); }
  /// For an entry that it does not hold, in the order in which they were read.
  void enter(EntryId id, bool settled);
  std::unique_ptr<queue::Delivery> issue(const Record& record);
  void settle(EntryId id);
  /// Takes in the deliveries' news, and appends the poison among it.
  void collect(std::deque<Poison>& poison);
  /// Appends the entries that may be acknowledged now, and forgets them.
  void take_settled(std::vector<EntryId>& ids);

  /// In order: the first that `take_settled` has yet to give.
  [[nodiscard]] std::optional<EntryId> oldest() const {
    return order_.empty() ? std::nullopt : std::optional(order_.front());
  }
  [[nodiscard]] std::vector<EntryId> held() const { return {open_.begin(), open_.end()}; }
  [[nodiscard]] std::size_t unacknowledged() const {
    return in_order_ ? order_.size() : open_.size();
  }
  /// Of the records that are still queued.
  [[nodiscard]] std::size_t bytes() const;

 private:
  struct Shared;
  class Ticket;
  struct Hash {
    std::size_t operator()(EntryId id) const { return (id.ms * 1'000'003) + id.sequence; }
  };

  bool in_order_;
  std::shared_ptr<Shared> shared_;
  boost::unordered_flat_set<EntryId, Hash> open_;
  /// In order: all that are unacknowledged. Otherwise: those that are settled.
  std::deque<EntryId> order_;
};

}  // namespace fanhub
