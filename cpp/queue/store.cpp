#include "queue/store.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::queue {

using State = Item::State;

KeyState& Store::add(std::string_view key) {
  auto key_state = std::make_unique<KeyState>();
  key_state->key = key;
  return *key_states_
              .insert(
                  {.key_state = std::move(key_state), .hash = std::hash<std::string_view>()(key)})
              .first->key_state;
}

void Store::open(KeyState& key_state, Value value, Origin origin) {
  key_state.open = std::move(value);
  key_state.origin = origin;
  key_state.stamp = ++stamp_;
  ++open_count_;
  ++value_count_;
  ready_.push_back(key_state);
}

Value Store::put(KeyState& key_state, Value value) {
  if (!key_state.has_open()) {
    open(key_state, std::move(value), Origin::put);
    return {};
  }
  key_state.origin = Origin::put;
  return std::exchange(key_state.open, std::move(value));
}

Value Store::supersede(KeyState& key_state) {
  Item& item = *key_state.items;
  const bool failed = item.state == State::failed || item.state == State::poisoned;
  const bool borrowed = key_state.loan && key_state.loan->borrowers > 0;
  if (!failed || item.next || !key_state.has_open() || key_state.origin != Origin::put || borrowed)
    return {};
  // Known poison is retried too seldom to carry a value that may be good.
  if (item.state == State::poisoned) return remove(item);
  // The new value stays in the old one's batch. In a fresh batch it could meet the same bad row
  // again, and a key that changes often would never be written.
  if (item.failing) item.failing->count = 0;
  item.origin = Origin::put;
  return std::exchange(item.value, close(key_state));
}

void Store::recall(KeyState& key_state, Time now) {
  if (!key_state.loan || key_state.loan->borrowers == 0) return;
  key_state.loan->recalled = true;
  recalls_.push_back({.item = seal(key_state), .since = now});
}

ItemPtr Store::seal(KeyState& key_state) {
  ItemPtr* last = &key_state.items;
  while (*last) last = &(*last)->next;
  Item& item = *(*last = std::make_shared<Item>());
  item.key_state = &key_state;
  item.value = std::exchange(key_state.open, {});
  item.stamp = key_state.stamp;
  item.origin = key_state.origin;
  item.loan = std::move(key_state.loan);
  key_state.unlink();
  --open_count_;
  return *last;
}

Value Store::close(KeyState& key_state) {
  key_state.unlink();
  key_state.loan.reset();
  --open_count_;
  --value_count_;
  on_leave_(key_state.stamp, 0);
  return std::exchange(key_state.open, {});
}

Value Store::unlink(Item& item) {
  ItemPtr* link = &item.key_state->items;
  while (link->get() != &item) link = &(*link)->next;
  const ItemPtr keep = std::exchange(*link, std::exchange(item.next, nullptr));
  item.key_state = nullptr;
  --value_count_;
  on_leave_(item.stamp, item.skipped_by_flush());
  return std::exchange(item.value, {});
}

Value Store::remove(Item& item) {
  KeyState& key_state = *item.key_state;
  Value value = unlink(item);
  tidy(key_state);
  return value;
}

std::vector<Value> Store::remove(KeyState& key_state) {
  std::vector<Value> values;
  for (ItemPtr item = key_state.items; item;) {
    const ItemPtr current = std::exchange(item, item->next);
    if (current->state != State::writing) values.push_back(unlink(*current));
  }
  if (key_state.has_open()) values.push_back(close(key_state));
  tidy(key_state);
  return values;
}

void Store::tidy(KeyState& key_state) {
  if (key_state.items || key_state.is_linked()) return;
  if (!key_state.has_open()) {
    key_states_.erase(key_states_.find(
        Lookup{.key = key_state.key, .hash = std::hash<std::string_view>()(key_state.key)}));
    // The table would otherwise keep the size of its busiest moment.
    if (key_states_.empty() && key_states_.bucket_count() > 100'000) key_states_.rehash(0);
  } else if (key_state.stamp <= boundary_) {
    ready_.push_front(key_state);
  } else {
    ready_.push_back(key_state);
  }
}

std::vector<ItemPtr> Store::take(std::uint64_t boundary, std::size_t most, Time now, bool force) {
  boundary_ = boundary;
  std::vector<ItemPtr> items;
  while (items.size() < most && has_ready(boundary)) {
    KeyState& key_state = ready_.front();
    if (key_state.items) {
      key_state.unlink();
      continue;
    }
    recall(key_state, now);
    if (key_state.has_open()) items.push_back(seal(key_state));
  }
  std::erase_if(recalls_, [&](const Recall& recall) {
    const Item& item = *recall.item;
    if (item.key_state == nullptr) return true;
    const bool free = item.key_state->items == recall.item && (force || item.loan->borrowers == 0);
    if (!free || items.size() == most) return false;
    items.push_back(recall.item);
    return true;
  });
  return items;
}

std::vector<KeyState*> Store::key_states() const {
  std::vector<KeyState*> key_states;
  key_states.reserve(key_states_.size());
  for (const HashedState& slot : key_states_) key_states.push_back(slot.key_state.get());
  std::ranges::sort(key_states, {}, [](const KeyState* key_state) {
    return key_state->items ? key_state->items->stamp : key_state->stamp;
  });
  return key_states;
}

}  // namespace fanhub::queue
