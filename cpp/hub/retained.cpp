#include "hub/retained.hpp"

#include <algorithm>
#include <utility>

#include "record/packed.hpp"

namespace fanhub {

namespace {

// One call of `read` looks at no more records than this, and gives about this many bytes.
constexpr std::size_t step_records = 1000;
constexpr std::size_t step_bytes = std::size_t{64} << 10;

}  // namespace

std::size_t Retained::keep(std::string_view key, const Record& record) {
  store(key, record, ++newest_);
  for (; !replaced_.empty(); replaced_.pop_front()) {
    const bool wanted =
        !pinned_->empty() && *pinned_->begin() < replaced_.front()->second.successor;
    if (wanted && used_ <= limit_) break;
    erase(replaced_.front());
  }
  std::size_t evicted = 0;
  for (; used_ > limit_; ++evicted) {
    overflowed_ = true;
    by_key_.erase(by_serial_.begin()->second.key);
    erase(by_serial_.begin());
  }
  return evicted;
}

void Retained::erase(BySerial::iterator item) {
  used_ -= cost(item->second);
  by_topic_.erase(item->second.by_topic);
  by_serial_.erase(item);
}

Retained::Cursor Retained::begin_snapshot() {
  const auto unpin = [pinned = pinned_, at = pinned_->insert(newest_)](void* /*null*/) {
    pinned->erase(at);
  };
  return {.last = newest_, .pin = {nullptr, unpin}};
}

bool Retained::keep_older(std::string_view key, const Record& record) {
  if (overflowed_ || used_ >= limit_) return false;
  const auto found = by_key_.find(key);
  const Item* const kept = found == by_key_.end() ? nullptr : &found->second->second;
  if (kept == nullptr || (kept->serial < 0 && record.id > Packed(kept->packed.data()).id())) {
    store(key, record, --oldest_);
  }
  return true;
}

void Retained::store(std::string_view key, const Record& record, std::int64_t serial) {
  const auto hint = [&] { return serial > 0 ? by_serial_.end() : by_serial_.begin(); };
  Item* item = nullptr;
  auto found = by_key_.find(key);
  if (found != by_key_.end() && serial > 0 && !pinned_->empty() &&
      found->second->first <= *pinned_->rbegin()) {
    found->second->second.successor = serial;
    replaced_.push_back(found->second);
    by_key_.erase(std::exchange(found, by_key_.end()));
  }
  if (found != by_key_.end()) {
    auto node = by_serial_.extract(found->second);
    node.key() = serial;
    found->second = by_serial_.insert(hint(), std::move(node));
    item = &found->second->second;
    used_ -= cost(*item);
  } else {
    const auto added = by_serial_.try_emplace(hint(), serial);
    item = &added->second;
    item->key = key;
    item->by_topic = by_topic_.emplace(record.topic, item);
    by_key_.emplace(item->key, added);
  }
  scratch_.clear();
  pack(scratch_, record);
  item->packed = scratch_.view();
  if (item->packed.capacity() > 2 * item->packed.size()) item->packed.shrink_to_fit();
  item->serial = serial;
  used_ += cost(*item);
}

bool Retained::read(const Selector& topics, Cursor& cursor,
                    const std::function<void(const Record&)>& visit) const {
  std::vector<const Item*> items;
  cursor.scans = cursor.scans || !find_few(topics, items);
  if (cursor.scans) {
    items.clear();
  } else {
    std::erase_if(items, [&](const Item* item) { return item->serial < cursor.next; });
    std::ranges::sort(items, {}, &Item::serial);
  }

  std::vector<Field> fields;
  std::size_t bytes = 0;
  auto scanned = cursor.scans ? by_serial_.lower_bound(cursor.next) : by_serial_.end();
  for (std::size_t i = 0; i < items.size() || scanned != by_serial_.end(); ++i) {
    const Item& item = cursor.scans ? (scanned++)->second : *items[i];
    if (item.serial > cursor.last) break;
    if (i == step_records || bytes >= step_bytes) return true;
    cursor.next = item.serial + 1;
    const Packed packed(item.packed.data());
    if (item.successor <= cursor.last) continue;
    if (cursor.scans && !topics.matches(packed.topic())) continue;
    Record record = packed.unpack(fields);
    record.count = item.serial;
    visit(record);
    bytes += packed.size();
  }
  return false;
}

bool Retained::find_few(const Selector& topics, std::vector<const Item*>& items) const {
  if (!topics.patterns().empty()) return false;
  const auto collect = [&](const std::string& text, bool is_prefix) {
    for (auto at = by_topic_.lower_bound(text);
         at != by_topic_.end() && (is_prefix ? at->first.starts_with(text) : at->first == text);
         ++at) {
      if (items.size() == step_records) return false;
      items.push_back(at->second);
    }
    return true;
  };
  return std::ranges::all_of(topics.exact(), [&](auto& topic) { return collect(topic, false); }) &&
         std::ranges::all_of(topics.prefixes(), [&](auto& start) { return collect(start, true); });
}

std::size_t Retained::cost(const Item& item) {
  constexpr std::size_t nodes = 256;
  return nodes + (2 * item.key.size()) + item.packed.capacity();
}

}  // namespace fanhub
