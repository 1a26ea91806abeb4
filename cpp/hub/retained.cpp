#include "hub/retained.hpp"

#include <algorithm>
#include <vector>

#include "hub/batch_encoder.hpp"
#include "record/packed.hpp"

namespace fanhub {

std::size_t Retained::keep(const Record& record) {
  auto item = find(record);
  if (item == by_age_.end()) {
    item = insert(by_age_.end(), record);
  } else {
    by_age_.splice(by_age_.end(), by_age_, item);
  }
  fill(*item, record, ++newest_);

  std::size_t evicted = 0;
  for (; used_ > limit_; ++evicted) {
    overflowed_ = true;
    const Item& oldest = by_age_.front();
    used_ -= cost(oldest);
    by_key_.erase(oldest.key);
    by_topic_.erase(oldest.by_topic);
    by_age_.pop_front();
  }
  return evicted;
}

bool Retained::keep_older(const Record& record) {
  if (overflowed_ || used_ >= limit_) return false;
  const auto item = find(record);
  if (item == by_age_.end()) {
    fill(*insert(by_age_.begin(), record), record, --oldest_);
  } else if (item->order < 0 && record.id > Packed(item->packed.data()).id()) {
    fill(*item, record, --oldest_);
  }
  return true;
}

void Retained::for_each(const Selector& topics, std::int64_t serial,
                        const std::function<void(const Record&)>& visit) const {
  std::vector<const Item*> items;
  for (const std::string& topic : topics.exact()) {
    for (auto [at, end] = by_topic_.equal_range(topic); at != end; ++at)
      items.push_back(at->second);
  }
  for (const std::string& prefix : topics.prefixes()) {
    for (auto at = by_topic_.lower_bound(prefix);
         at != by_topic_.end() && at->first.starts_with(prefix); ++at) {
      items.push_back(at->second);
    }
  }
  std::erase_if(items, [serial](const Item* item) { return item->order > serial; });
  std::ranges::sort(items, {}, &Item::order);
  std::vector<Field> fields;
  for (const Item* const item : items) visit(Packed(item->packed.data()).unpack(fields));
}

Retained::Items::iterator Retained::find(const Record& record) {
  scratch_.clear();
  write_key(scratch_, record, field_);
  const auto found = by_key_.find(scratch_.view());
  return found == by_key_.end() ? by_age_.end() : found->second;
}

Retained::Items::iterator Retained::insert(Items::iterator before, const Record& record) {
  const auto item = by_age_.emplace(before);
  item->key = scratch_.view();
  item->by_topic = by_topic_.emplace(record.topic, &*item);
  by_key_.emplace(item->key, item);
  used_ += cost(*item);
  return item;
}

void Retained::fill(Item& item, const Record& record, std::int64_t order) {
  scratch_.clear();
  pack(scratch_, record);
  used_ -= cost(item);
  item.packed = scratch_.view();
  if (item.packed.capacity() > 2 * item.packed.size()) item.packed.shrink_to_fit();
  item.order = order;
  used_ += cost(item);
}

std::size_t Retained::cost(const Item& item) {
  constexpr std::size_t nodes = 256;
  return nodes + (2 * item.key.size()) + item.packed.capacity();
}

}  // namespace fanhub
