#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/text_map.hpp"
#include "position/selector.hpp"
#include "record/record.hpp"

namespace fanhub {

/// The last record of each key, as `write_key` gives it. Each has a *serial*, which rises with the
/// order of arrival. A record that is replaced stays for the snapshots under way that it belongs
/// to. When this is full, those leave first, and then the records with the lowest serials.
class Retained {
 public:
  /// A place in a snapshot, which is the records that were the last of their keys when it began.
  struct Cursor {
    std::int64_t next = std::numeric_limits<std::int64_t>::min();
    std::int64_t last = 0;
    /// The snapshot has so many records that a scan of all finds them sooner than the index does.
    bool scans = false;
    /// Keeps the snapshot's records that are replaced, until it is reset.
    std::shared_ptr<void> pin{};
  };

  explicit Retained(std::size_t limit) : limit_(limit) {}

  /// Returns how many records had to leave.
  std::size_t keep(std::string_view key, const Record& record);
  /// For reading streams backwards: it replaces only an earlier record that it has found in
  /// another stream. Returns false once the cache is full.
  bool keep_older(std::string_view key, const Record& record);

  Cursor begin_snapshot();
  /// Visits the next 64 KiB or so of the selected records, oldest first, each with its serial as
  /// its `count`. Returns whether there may be more.
  bool read(const Selector& topics, Cursor& cursor,
            const std::function<void(const Record&)>& visit) const;

  [[nodiscard]] std::size_t size() const { return by_key_.size(); }

 private:
  struct Item;
  using BySerial = std::map<std::int64_t, Item>;
  using ByTopic = std::multimap<std::string, const Item*, std::less<>>;

  struct Item {
    std::string key;
    std::string packed;
    std::int64_t serial = 0;
    /// The serial of the record that has replaced it, if one has.
    std::int64_t successor = std::numeric_limits<std::int64_t>::max();
    ByTopic::iterator by_topic;
  };

  void store(std::string_view key, const Record& record, std::int64_t serial);
  void erase(BySerial::iterator item);
  /// Returns false, with only some of them, if the topics have many records.
  bool find_few(const Selector& topics, std::vector<const Item*>& items) const;
  static std::size_t cost(const Item& item);

  std::size_t limit_;
  std::size_t used_ = 0;
  /// A record has left, and an older one must not take its place.
  bool overflowed_ = false;
  std::int64_t newest_ = 0;
  std::int64_t oldest_ = 0;
  BySerial by_serial_;
  boost::unordered_flat_map<std::string_view, BySerial::iterator, TextHash> by_key_;
  ByTopic by_topic_;
  /// Those that are kept only for snapshots, in the order in which they were replaced.
  std::deque<BySerial::iterator> replaced_;
  /// The `last` of each snapshot under way. Their cursors share it, and may outlive this.
  std::shared_ptr<std::multiset<std::int64_t>> pinned_ =
      std::make_shared<std::multiset<std::int64_t>>();
  Bytes scratch_;
};

}  // namespace fanhub
