#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "queue/value.hpp"

namespace fanhub::queue {

using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::steady_clock::duration;

/// The borrowers of one value. Only the queue reads or changes it.
struct Loan {
  int borrowers = 0;
  /// Someone waits for it.
  bool recalled = false;
};

/// How a value came to be, which decides what it does to an older one that has failed.
enum class Origin : std::uint8_t { put, sum, other };

/// What is known of an item that has failed alone.
struct Failing {
  /// How often its present value has, and how many writes had succeeded when it first did.
  int count = 0;
  std::uint64_t successes_then = 0;
  /// For how long it has failed outside outages, and when that was last added to.
  Duration age{};
  Time aged_at{};
  std::uint64_t successes_when_aged = 0;
  /// Its next try, if it has a time of its own.
  std::optional<Time> due{};
  /// Flushes up to this one, in the queue's own count, do not wait for it.
  std::uint64_t skipped_by_flush = 0;
};

struct KeyState;

/// A value that takes no more changes, on its way to being written.
struct Item {
  /// Null once the item has left the queue.
  KeyState* key_state = nullptr;
  Value value;
  /// When the value was first queued, in the queue's own count.
  std::uint64_t stamp = 0;
  Origin origin = Origin::other;
  std::shared_ptr<Loan> loan;
  /// The key's next item.
  std::shared_ptr<Item> next;

  enum class State : std::uint8_t { waiting, writing, failed, poisoned } state = State::waiting;
  std::unique_ptr<Failing> failing;

  [[nodiscard]] std::uint64_t skipped_by_flush() const {
    return failing ? failing->skipped_by_flush : 0;
  }
};

using ItemPtr = std::shared_ptr<Item>;

/// All that is queued under one key: its items, oldest first, then one value that is still open.
struct KeyState
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  std::string key;
  Value open;
  std::uint64_t stamp = 0;
  Origin origin = Origin::other;
  std::shared_ptr<Loan> loan;
  ItemPtr items;

  [[nodiscard]] bool has_open() const { return !std::holds_alternative<std::monostate>(open); }
};

/// Items that are written together.
struct Batch {
  std::vector<ItemPtr> items;
  int failures = 0;
  bool on_trial = false;
};

}  // namespace fanhub::queue
