#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "base/buffer.hpp"

namespace fanhub {

/// Returns the end of the copy. Most names and values are so short that calling memcpy would take
/// longer than moving them, which two overlapping moves of a fixed size do.
inline char* copy_text(std::string_view text, char* out) {
  const std::size_t size = text.size();
  const auto both_ends = [&](std::size_t width) {
    std::memcpy(out, text.data(), width);
    std::memcpy(out + size - width, text.data() + size - width, width);
  };
  if (size > 16) {
    std::memcpy(out, text.data(), size);
  } else if (size >= 8) {
    both_ends(8);
  } else if (size >= 4) {
    both_ends(4);
  } else if (size > 0) {
    out[size / 2] = text[size / 2];
    both_ends(1);
  }
  return out + size;
}

/// A Buffer of text, which unlike std::string appends inline.
class Bytes : public Buffer<char> {
 public:
  Bytes() = default;
  explicit Bytes(std::size_t capacity) { reallocate(std::max<std::size_t>(capacity, 1)); }

  void append(std::string_view text) { copy_text(text, extend(text.size())); }
  void truncate(std::size_t size) { size_ = size; }
  /// Empties the buffer, and frees it if an unusual load has left it large.
  void clear() {
    size_ = 0;
    if (capacity_ > kept_capacity) *this = Bytes();
  }

  [[nodiscard]] char* data() { return items_.get(); }
  [[nodiscard]] std::size_t spare() const { return capacity_ - size_; }
  [[nodiscard]] std::string_view view() const { return {items_.get(), size_}; }

 private:
  static constexpr std::size_t kept_capacity = std::size_t{8} << 20;
};

}  // namespace fanhub
