#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "hub/budget.hpp"
#include "hub/format.hpp"
#include "position/gap.hpp"

namespace fanhub {

/// Whatever the caller of `dispatch` sent along. The core only keeps it alive.
using Context = std::shared_ptr<void>;

/// A larger encoded record is never copied for one subscriber, and has a batch to itself.
inline constexpr std::size_t max_copied_bytes = std::size_t{16} << 10;

/// Encoded records, back to back. Built once, then shared unchanged by all who want them.
struct EncodedBatch {
  struct Item {
    std::size_t end;
    /// As in Format.
    std::size_t tail;
    RecordId id;
    /// As in Record. In a snapshot, the record's serial among those retained.
    std::int64_t count;

    bool operator==(const Item&) const = default;
  };

  explicit EncodedBatch(std::shared_ptr<BufferedBytes> budget) : charge(std::move(budget)) {}

  [[nodiscard]] std::size_t offset(std::size_t index) const {
    return index == 0 ? 0 : items[index - 1].end;
  }
  [[nodiscard]] std::string_view record(std::size_t index) const {
    return bytes.view().substr(offset(index), items[index].end - offset(index));
  }

  Bytes bytes;
  std::vector<Item> items;
  /// Empty, or one for each item.
  std::vector<Context> contexts;
  Format format;
  StreamTag stream = no_stream;
  bool snapshot = false;
  Charge charge;
};

/// Text that counts against the budget.
struct ChargedText {
  ChargedText(std::shared_ptr<BufferedBytes> budget, std::string_view given)
      : text(given), charge(std::move(budget)) {
    charge.set(sizeof(ChargedText) + text.size());
  }

  std::string text;
  Charge charge;
};

/// Some consecutive records of a batch, at least one, with what is particular to their subscriber.
struct Slice {
  std::shared_ptr<const EncodedBatch> batch;
  std::size_t first = 0;
  std::size_t last = 0;
  /// Rises with each slice that a hub makes.
  std::uint64_t serial = 0;
  /// For `latest`: the slice has one record, which a newer one with this key replaces.
  std::shared_ptr<const ChargedText> key{};
  /// Set if the records' positions lack their prefix.
  std::shared_ptr<const ChargedText> prefix{};

  [[nodiscard]] std::size_t size() const { return last - first; }
  /// The records as they are stored, without the prefix.
  [[nodiscard]] std::string_view bytes() const {
    return batch->bytes.view().substr(batch->offset(first),
                                      batch->offset(last) - batch->offset(first));
  }
  /// Appends the head of one of the batch's records, with the prefix. Returns the rest of it.
  std::string_view splice(Bytes& out, std::size_t index) const {
    const std::string_view record = batch->record(index);
    if (!prefix) return record;
    const std::size_t tail = batch->items[index].tail;
    batch->format.splice(out, record.substr(0, record.size() - tail), prefix->text, tail);
    return record.substr(record.size() - tail);
  }
  /// The mark from which reading yields these records again.
  [[nodiscard]] Mark start() const {
    return Mark::before(batch->items[first].id, batch->items[first].count);
  }
};

}  // namespace fanhub
