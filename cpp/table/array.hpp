#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace fanhub::table {

/// Numbers or bytes that grow by `realloc`. That moves a large block's pages instead of copying
/// them, so a column of any length is one block, and never needs room for two.
template <class Item>
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    items_ = std::move(other.items_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  /// Adds `count` items for the caller to fill.
  Item* extend(std::size_t count) {
    if (count > capacity_ - size_) [[unlikely]] {
      reallocate(std::max({size_ + count, 2 * capacity_, std::size_t{64}}));
    }
    size_ += count;
    return items_.get() + (size_ - count);
  }
  void push_back(Item item) { *extend(1) = item; }
  void fill_to(std::size_t size, Item item) {
    const std::size_t count = size - std::min(size, size_);
    std::fill_n(extend(count), count, item);
  }
  /// Afterwards even an empty buffer has an address, as Arrow's readers expect.
  void shrink_to_fit() { reallocate(std::max<std::size_t>(size_, 1)); }

  [[nodiscard]] std::span<Item> items() const { return {items_.get(), size_}; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Free {
    void operator()(Item* items) const { std::free(items); }
  };

  void reallocate(std::size_t capacity) {
    Item* const old = items_.release();
    auto* const moved = static_cast<Item*>(std::realloc(old, capacity * sizeof(Item)));
    items_.reset(moved == nullptr ? old : moved);
    if (moved == nullptr) throw std::bad_alloc();
    capacity_ = capacity;
  }

  std::unique_ptr<Item, Free> items_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// A set of rows, in Arrow's order of bits. It costs nothing while it is empty.
class Rows {
 public:
  void add(std::size_t row) {
    bytes.fill_to((row / 8) + 1, 0);
    bytes.items()[row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
  }
  [[nodiscard]] bool has(std::size_t row) const {
    return row / 8 < bytes.size() && (bytes.items()[row / 8] & (1U << (row % 8))) != 0;
  }

  Buffer<std::uint8_t> bytes;
};

enum class Type : std::uint8_t {
  null,
  boolean,
  integer,
  natural,  ///< Unsigned, for integers that need all 64 bits.
  real,
  timestamp,
  text,
  binary,
};

/// A finished column, laid out as Arrow wants it.
struct Array {
  std::string name;
  Type type = Type::null;
  std::size_t size = 0;
  std::size_t nulls = 0;
  /// It has had integers that a double would round.
  bool wide = false;
  /// Empty if there are no nulls.
  Buffer<std::uint8_t> valid;
  Buffer<std::uint8_t> truths;
  /// The bits of numbers, or the offsets of texts.
  Buffer<std::int64_t> words;
  Buffer<char> text;
};

struct Table {
  std::size_t rows = 0;
  /// The columns that the table has of its own, such as `topic`, and then those of the fields.
  std::vector<std::shared_ptr<Array>> own;
  std::vector<std::shared_ptr<Array>> fields;
  /// What its user must be warned of.
  std::vector<std::string> warnings;
};

}  // namespace fanhub::table
