#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "base/text_map.hpp"
#include "position/selector.hpp"
#include "record/record.hpp"

namespace fanhub {

/// The last record of each topic, or of each value of a field within a topic.
/// When it is full, the records that have gone longest without an update leave.
class Retained {
 public:
  Retained(std::string field, std::size_t limit) : field_(std::move(field)), limit_(limit) {}

  /// Returns how many records had to leave.
  std::size_t keep(const Record& record);
  /// For reading streams backwards: it replaces only an earlier record that it has found in
  /// another stream. Returns false once the cache is full.
  bool keep_older(const Record& record);
  /// It rises with each call of `keep`.
  [[nodiscard]] std::int64_t serial() const { return newest_; }
  /// Visits the selected records that have not been replaced since `serial`, oldest first.
  void for_each(const Selector& topics, std::int64_t serial,
                const std::function<void(const Record&)>& visit) const;
  [[nodiscard]] std::size_t size() const { return by_age_.size(); }

 private:
  struct Item;
  using Items = std::list<Item>;
  using ByTopic = std::multimap<std::string, const Item*, std::less<>>;
  struct Item {
    std::string key;
    std::string packed;
    std::int64_t order = 0;
    ByTopic::iterator by_topic;
  };

  /// Leaves the record's key in `scratch_`.
  Items::iterator find(const Record& record);
  Items::iterator insert(Items::iterator before, const Record& record);
  void fill(Item& item, const Record& record, std::int64_t order);
  static std::size_t cost(const Item& item);

  std::string field_;
  std::size_t limit_;
  std::size_t used_ = 0;
  /// A record has left, and an older one must not take its place.
  bool overflowed_ = false;
  std::int64_t newest_ = 0;
  std::int64_t oldest_ = 0;
  Items by_age_;
  boost::unordered_flat_map<std::string_view, Items::iterator, TextHash> by_key_;
  ByTopic by_topic_;
  Bytes scratch_;
};

}  // namespace fanhub
