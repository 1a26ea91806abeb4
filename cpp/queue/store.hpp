#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string_view>
#include <vector>

#include "queue/item.hpp"

namespace fanhub::queue {

/// Every queued value, by key and in order of arrival. Not thread-safe.
class Store {
 public:
  /// Hears of each value that leaves.
  using OnLeave = std::function<void(std::uint64_t stamp, std::uint64_t skipped_by_flush)>;
  explicit Store(OnLeave on_leave) : on_leave_(std::move(on_leave)) {}

  [[nodiscard]] KeyState* find(std::string_view key) const {
    const auto found =
        key_states_.find(Lookup{.key = key, .hash = std::hash<std::string_view>()(key)});
    return found == key_states_.end() ? nullptr : found->key_state.get();
  }
  KeyState& add(std::string_view key);

  /// Gives a key state that has none an open value.
  void open(KeyState& key_state, Value value, Origin origin);
  /// Returns the open value that it replaces, if there is one.
  Value put(KeyState& key_state, Value value);
  /// If the open value is borrowed, it becomes an item, to be written when it has been returned.
  void recall(KeyState& key_state, Time now);
  /// If the key state has just a failed item and then a `put`, returns the item's value, now
  /// replaced.
  Value supersede(KeyState& key_state);
  Value remove(Item& item);
  /// Removes all of a key's values that are not being written.
  std::vector<Value> remove(KeyState& key_state);

  /// Up to `most` items, of values with a stamp up to `boundary`, one per key at most.
  /// With `force`, borrowed ones too.
  std::vector<ItemPtr> take(std::uint64_t boundary, std::size_t most, Time now, bool force);

  struct Recall {
    ItemPtr item;
    Time since;
    bool reported = false;
  };
  [[nodiscard]] std::list<Recall>& recalls() { return recalls_; }
  [[nodiscard]] bool has_ready(std::uint64_t boundary) const {
    return !ready_.empty() && ready_.front().stamp <= boundary;
  }
  /// Values that have not been tried yet, borrowed ones apart.
  [[nodiscard]] std::size_t open_count() const { return open_count_; }
  [[nodiscard]] std::size_t key_count() const { return key_states_.size(); }
  [[nodiscard]] std::size_t value_count() const { return value_count_; }
  [[nodiscard]] std::uint64_t stamp() const { return stamp_; }
  [[nodiscard]] std::vector<KeyState*> key_states() const;

 private:
  struct Lookup {
    std::string_view key;
    std::size_t hash;
  };
  /// With the hash beside it, growing the table touches no key state.
  struct HashedState {
    std::unique_ptr<KeyState> key_state;
    std::size_t hash;
  };
  struct Compare {
    using is_transparent = void;
    using is_avalanching = std::true_type;
    std::size_t operator()(const auto& either) const { return either.hash; }
    bool operator()(const Lookup& a, const HashedState& b) const {
      return a.key == b.key_state->key;
    }
    bool operator()(const HashedState& a, const HashedState& b) const {
      return a.key_state == b.key_state;
    }
  };

  ItemPtr seal(KeyState& key_state);
  Value close(KeyState& key_state);
  Value unlink(Item& item);
  void tidy(KeyState& key_state);

  OnLeave on_leave_;
  boost::unordered_flat_set<HashedState, Compare, Compare> key_states_;
  /// Cells with an open value that may be next. One with items is dropped from here when reached.
  boost::intrusive::list<KeyState, boost::intrusive::constant_time_size<false>> ready_;
  std::list<Recall> recalls_;
  std::uint64_t stamp_ = 0;
  std::uint64_t boundary_ = 0;
  std::size_t open_count_ = 0;
  std::size_t value_count_ = 0;
};

}  // namespace fanhub::queue
