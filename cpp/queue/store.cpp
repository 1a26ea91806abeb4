#include "queue/store.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::queue {

using State = Item::State;

Cell& Store::add(std::string_view key) {
  auto cell = std::make_unique<Cell>();
  cell->key = key;
  return *cells_.insert({.cell = std::move(cell), .hash = std::hash<std::string_view>()(key)})
              .first->cell;
}

void Store::open(Cell& cell, Value value, Origin origin) {
  cell.open = std::move(value);
  cell.origin = origin;
  cell.stamp = ++stamp_;
  ++open_count_;
  ++value_count_;
  ready_.push_back(cell);
}

Value Store::put(Cell& cell, Value value) {
  if (!cell.has_open()) {
    open(cell, std::move(value), Origin::put);
    return {};
  }
  cell.origin = Origin::put;
  return std::exchange(cell.open, std::move(value));
}

Value Store::supersede(Cell& cell) {
  Item& item = *cell.items;
  const bool failed = item.state == State::failed || item.state == State::condemned;
  const bool borrowed = cell.loan && cell.loan->borrowers > 0;
  if (!failed || item.next || !cell.has_open() || cell.origin != Origin::put || borrowed) return {};
  // Known poison is retried too seldom to carry a value that may be good.
  if (item.state == State::condemned) return remove(item);
  // The new value stays in the old one's lot. In a fresh batch it could meet the same bad row
  // again, and a key that changes often would never be written.
  if (item.failing) item.failing->count = 0;
  item.origin = Origin::put;
  return std::exchange(item.value, close(cell));
}

void Store::recall(Cell& cell, Time now) {
  if (!cell.loan || cell.loan->borrowers == 0) return;
  cell.loan->recalled = true;
  recalls_.push_back({.item = seal(cell), .since = now});
}

ItemPtr Store::seal(Cell& cell) {
  ItemPtr* last = &cell.items;
  while (*last) last = &(*last)->next;
  Item& item = *(*last = std::make_shared<Item>());
  item.cell = &cell;
  item.value = std::exchange(cell.open, {});
  item.stamp = cell.stamp;
  item.origin = cell.origin;
  item.loan = std::move(cell.loan);
  cell.unlink();
  --open_count_;
  return *last;
}

Value Store::close(Cell& cell) {
  cell.unlink();
  cell.loan.reset();
  --open_count_;
  --value_count_;
  on_leave_(cell.stamp, 0);
  return std::exchange(cell.open, {});
}

Value Store::unlink(Item& item) {
  ItemPtr* link = &item.cell->items;
  while (link->get() != &item) link = &(*link)->next;
  const ItemPtr keep = std::exchange(*link, std::exchange(item.next, nullptr));
  item.cell = nullptr;
  --value_count_;
  on_leave_(item.stamp, item.excused_from());
  return std::exchange(item.value, {});
}

Value Store::remove(Item& item) {
  Cell& cell = *item.cell;
  Value value = unlink(item);
  tidy(cell);
  return value;
}

std::vector<Value> Store::remove(Cell& cell) {
  std::vector<Value> values;
  for (ItemPtr item = cell.items; item;) {
    const ItemPtr current = std::exchange(item, item->next);
    if (current->state != State::flying) values.push_back(unlink(*current));
  }
  if (cell.has_open()) values.push_back(close(cell));
  tidy(cell);
  return values;
}

void Store::tidy(Cell& cell) {
  if (cell.items || cell.is_linked()) return;
  if (!cell.has_open()) {
    cells_.erase(
        cells_.find(Lookup{.key = cell.key, .hash = std::hash<std::string_view>()(cell.key)}));
    // The table would otherwise keep the size of its busiest moment.
    if (cells_.empty() && cells_.bucket_count() > 100'000) cells_.rehash(0);
  } else if (cell.stamp <= boundary_) {
    ready_.push_front(cell);
  } else {
    ready_.push_back(cell);
  }
}

std::vector<ItemPtr> Store::take(std::uint64_t boundary, std::size_t most, Time now, bool force) {
  boundary_ = boundary;
  std::vector<ItemPtr> items;
  while (items.size() < most && has_ready(boundary)) {
    Cell& cell = ready_.front();
    if (cell.items) {
      cell.unlink();
      continue;
    }
    recall(cell, now);
    if (cell.has_open()) items.push_back(seal(cell));
  }
  std::erase_if(recalls_, [&](const Recall& recall) {
    const Item& item = *recall.item;
    if (item.cell == nullptr) return true;
    const bool free = item.cell->items == recall.item && (force || item.loan->borrowers == 0);
    if (!free || items.size() == most) return false;
    items.push_back(recall.item);
    return true;
  });
  return items;
}

std::vector<Cell*> Store::cells() const {
  std::vector<Cell*> cells;
  cells.reserve(cells_.size());
  for (const Slot& slot : cells_) cells.push_back(slot.cell.get());
  std::ranges::sort(
      cells, {}, [](const Cell* cell) { return cell->items ? cell->items->stamp : cell->stamp; });
  return cells;
}

}  // namespace fanhub::queue
