#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <string_view>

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

/// A growing byte buffer. Unlike std::string it appends inline and never zeroes what it adds.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::size_t capacity) { reallocate(capacity); }

  /// Adds `size` bytes for the caller to fill.
  char* extend(std::size_t size) {
    if (size > capacity_ - size_) [[unlikely]] {
      reallocate(std::max({size_ + size, 2 * capacity_, std::size_t{256}}));
    }
    size_ += size;
    return data_.get() + (size_ - size);
  }
  void append(std::string_view text) { copy_text(text, extend(text.size())); }
  void push_back(char byte) { *extend(1) = byte; }
  void truncate(std::size_t size) { size_ = size; }

  /// Empties the buffer, and frees it if an unusual load has left it large.
  void clear() {
    size_ = 0;
    if (capacity_ > kept_capacity) *this = Bytes();
  }

  [[nodiscard]] char* data() { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t spare() const { return capacity_ - size_; }
  [[nodiscard]] std::string_view view() const { return {data_.get(), size_}; }

 private:
  using Storage = char[];  // NOLINT(*-avoid-c-arrays): the only way to get it uninitialised
  static constexpr std::size_t kept_capacity = std::size_t{8} << 20;

  void reallocate(std::size_t capacity) {
    auto data = std::make_unique_for_overwrite<Storage>(capacity);
    std::ranges::copy(view(), data.get());
    data_ = std::move(data);
    capacity_ = capacity;
  }

  std::unique_ptr<Storage> data_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace fanhub
