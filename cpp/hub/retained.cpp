#include "hub/retained.hpp"

#include <algorithm>
#include <vector>

#include "hub/staging.hpp"
#include "record/packed.hpp"

namespace fanhub {

std::size_t Retained::keep(const Record& record) {
  auto slot = find(record);
  if (slot == by_age_.end()) {
    slot = insert(by_age_.end(), record);
  } else {
    by_age_.splice(by_age_.end(), by_age_, slot);
  }
  fill(*slot, record, ++newest_);

  std::size_t evicted = 0;
  for (; used_ > limit_; ++evicted) {
    overflowed_ = true;
    const Slot& oldest = by_age_.front();
    used_ -= cost(oldest);
    by_key_.erase(oldest.key);
    by_topic_.erase(oldest.by_topic);
    by_age_.pop_front();
  }
  return evicted;
}

bool Retained::keep_older(const Record& record) {
  if (overflowed_ || used_ >= limit_) return false;
  const auto slot = find(record);
  if (slot == by_age_.end()) {
    fill(*insert(by_age_.begin(), record), record, --oldest_);
  } else if (slot->order < 0 && record.id > Packed(slot->packed.data()).id()) {
    fill(*slot, record, --oldest_);
  }
  return true;
}

void Retained::for_each(const Selector& topics, std::int64_t serial,
                        const std::function<void(const Record&)>& visit) const {
  std::vector<const Slot*> slots;
  for (const std::string& topic : topics.exact()) {
    for (auto [at, end] = by_topic_.equal_range(topic); at != end; ++at)
      slots.push_back(at->second);
  }
  for (const std::string& prefix : topics.prefixes()) {
    for (auto at = by_topic_.lower_bound(prefix);
         at != by_topic_.end() && at->first.starts_with(prefix); ++at) {
      slots.push_back(at->second);
    }
  }
  std::erase_if(slots, [serial](const Slot* slot) { return slot->order > serial; });
  std::ranges::sort(slots, {}, &Slot::order);
  std::vector<Field> fields;
  for (const Slot* const slot : slots) visit(Packed(slot->packed.data()).unpack(fields));
}

Retained::Slots::iterator Retained::find(const Record& record) {
  scratch_.clear();
  write_key(scratch_, record, field_);
  const auto found = by_key_.find(scratch_.view());
  return found == by_key_.end() ? by_age_.end() : found->second;
}

Retained::Slots::iterator Retained::insert(Slots::iterator before, const Record& record) {
  const auto slot = by_age_.emplace(before);
  slot->key = scratch_.view();
  slot->by_topic = by_topic_.emplace(record.topic, &*slot);
  by_key_.emplace(slot->key, slot);
  used_ += cost(*slot);
  return slot;
}

void Retained::fill(Slot& slot, const Record& record, std::int64_t order) {
  scratch_.clear();
  pack(scratch_, record);
  used_ -= cost(slot);
  slot.packed = scratch_.view();
  if (slot.packed.capacity() > 2 * slot.packed.size()) slot.packed.shrink_to_fit();
  slot.order = order;
  used_ += cost(slot);
}

std::size_t Retained::cost(const Slot& slot) {
  constexpr std::size_t nodes = 256;
  return nodes + (2 * slot.key.size()) + slot.packed.capacity();
}

}  // namespace fanhub
