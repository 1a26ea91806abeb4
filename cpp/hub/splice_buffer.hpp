#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "hub/encoded_batch.hpp"

namespace fanhub {

/// The records of one write, each with its subscriber's position prefix spliced in. They are put
/// together only for that write, so a subscriber that waits holds no copy of its own.
class SpliceBuffer {
 public:
  void clear() {
    bytes_.clear();
    ends_.clear();
    tail_ = {};
  }

  /// Returns false once it is full, which may be before the slice's end.
  bool add(const Slice& slice) {
    for (std::size_t i = slice.first; i < slice.last; ++i) {
      const std::string_view tail = slice.splice(bytes_, i);
      ends_.push_back(bytes_.size() + tail.size());
      if (tail.size() > max_copied_bytes) {
        tail_ = tail;
        return false;
      }
      bytes_.append(tail);
      if (bytes_.size() >= write_bytes) return false;
    }
    return true;
  }

  /// What is to be written: the copied bytes, and then the tail of a large record, if any.
  [[nodiscard]] std::string_view copied() const { return bytes_.view(); }
  [[nodiscard]] std::string_view tail() const { return tail_; }

  struct Cut {
    /// How many records have been written or begun.
    std::size_t records;
    /// The unwritten rest of the last of them.
    std::string_view copied;
    std::string_view tail;
  };
  [[nodiscard]] Cut cut(std::size_t written) const {
    const auto end = std::ranges::lower_bound(ends_, written);
    const std::size_t from = std::min(written, bytes_.size());
    return {.records = static_cast<std::size_t>(end - ends_.begin()) + 1,
            .copied = bytes_.view().substr(from, *end - from),
            .tail = *end > bytes_.size() ? tail_.substr(written - from) : std::string_view()};
  }

 private:
  static constexpr std::size_t write_bytes = std::size_t{128} << 10;

  Bytes bytes_;
  /// Where each record ends.
  std::vector<std::size_t> ends_;
  std::string_view tail_;
};

}  // namespace fanhub
