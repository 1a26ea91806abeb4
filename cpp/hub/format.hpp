#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <string_view>

#include "base/bytes.hpp"
#include "record/record.hpp"

namespace fanhub {

/// The position from which to resume after a record.
struct RecordPosition {
  /// Empty if the record is no place to resume from.
  std::string_view text;
  /// The text is only the mark in the record's own stream. The *prefix*, which has the subscriber's
  /// marks in the other streams, is spliced in before it as the record is sent.
  bool lacks_prefix = false;
  /// The text is only that stream's tag and mark, since the subscriber has too many for each record
  /// to name. A client adds it to the last position that it has had.
  bool mark_only = false;
};

/// Encodes a record as some kind of subscriber wants it: a WebSocket frame, a packed record...
class Format {
 public:
  using Plain = void (*)(Bytes& out, const Record& record);
  /// Returns the size of the *tail*: the bytes from the position on. The *head* is those before.
  using Positioned = std::size_t (*)(Bytes& out, const Record& record, RecordPosition position);
  /// Appends a head with the prefix, so that a tail of this size completes the record.
  using Splice = void (*)(Bytes& out, std::string_view head, std::string_view prefix,
                          std::size_t tail);

  Format() = default;
  Format(Plain write) : plain_(write) {}
  Format(Positioned write, Splice with_prefix = join) : splice(with_prefix), positioned_(write) {}

  [[nodiscard]] bool positioned() const { return positioned_ != nullptr; }

  std::size_t operator()(Bytes& out, const Record& record, RecordPosition position) const {
    if (positioned()) return positioned_(out, record, position);
    plain_(out, record);
    return 0;
  }

  bool operator==(const Format&) const = default;
  std::strong_ordering operator<=>(const Format& other) const { return key() <=> other.key(); }

  Splice splice = nullptr;

 private:
  static void join(Bytes& out, std::string_view head, std::string_view prefix,
                   std::size_t /*tail*/) {
    out.append(head);
    out.append(prefix);
  }

  [[nodiscard]] std::uintptr_t key() const {
    return std::bit_cast<std::uintptr_t>(plain_) | std::bit_cast<std::uintptr_t>(positioned_);
  }

  Plain plain_ = nullptr;
  Positioned positioned_ = nullptr;
};

}  // namespace fanhub
