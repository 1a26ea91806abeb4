#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <string_view>

#include "base/bytes.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Appends a record as some kind of subscriber wants it: a WebSocket frame, a packed record...
class Format {
 public:
  using Plain = void (*)(Bytes& out, const Record& record);
  /// `position` is the text from which to resume after the record, or empty if there is none.
  using Positioned = void (*)(Bytes& out, const Record& record, std::string_view position);

  Format() = default;
  Format(Plain write) : plain_(write) {}
  Format(Positioned write) : positioned_(write) {}

  [[nodiscard]] bool positioned() const { return positioned_ != nullptr; }

  void operator()(Bytes& out, const Record& record, std::string_view position) const {
    if (positioned()) {
      positioned_(out, record, position);
    } else {
      plain_(out, record);
    }
  }

  bool operator==(const Format&) const = default;
  std::strong_ordering operator<=>(const Format& other) const { return key() <=> other.key(); }

 private:
  [[nodiscard]] std::uintptr_t key() const {
    return std::bit_cast<std::uintptr_t>(plain_) | std::bit_cast<std::uintptr_t>(positioned_);
  }

  Plain plain_ = nullptr;
  Positioned positioned_ = nullptr;
};

}  // namespace fanhub
