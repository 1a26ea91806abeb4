#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "hub/budget.hpp"
#include "position/gap.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Whatever the caller of `dispatch` sent along. The core only keeps it alive.
using Context = std::shared_ptr<void>;

/// Formatted records, back to back. Built once, then shared unchanged by all who want them.
struct EncodedBatch {
  struct Item {
    std::size_t end;
    EntryId id;
    std::int64_t count;
  };

  explicit EncodedBatch(std::shared_ptr<Budget> budget) : charge(std::move(budget)) {}

  [[nodiscard]] std::size_t offset(std::size_t index) const {
    return index == 0 ? 0 : items[index - 1].end;
  }

  Bytes bytes;
  std::vector<Item> items;
  /// Empty, or one for each item.
  std::vector<Context> contexts;
  std::size_t stream = no_stream;
  /// Rises with each batch that a hub builds.
  std::uint64_t serial = 0;
  /// For `latest`: the batch has one record, which a newer one with this key replaces.
  std::string key;
  Charge charge;
};

/// Some consecutive records of a batch; at least one.
struct Slice {
  std::shared_ptr<const EncodedBatch> batch;
  std::size_t first = 0;
  std::size_t last = 0;

  [[nodiscard]] std::size_t size() const { return last - first; }
  [[nodiscard]] std::string_view bytes() const {
    return batch->bytes.view().substr(batch->offset(first),
                                      batch->offset(last) - batch->offset(first));
  }
  /// The mark from which reading yields these records again.
  [[nodiscard]] Mark start() const {
    const EncodedBatch::Item& item = batch->items[first];
    return {.id = item.id.previous(),
            .count = item.count == unknown_count ? unknown_count : item.count - 1};
  }
};

}  // namespace fanhub
