#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <utility>

namespace fanhub {

/// Numbers or bytes that grow by `realloc`. That moves a large block's pages instead of copying
/// them, so it never needs room for two. Unlike a vector, it never zeroes what it adds.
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

 protected:
  struct Free {
    void operator()(Item* items) const { std::free(items); }
  };

  // Kept out of line, so that `extend` stays small enough to be inlined everywhere.
  [[gnu::noinline]] void reallocate(std::size_t capacity) {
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

}  // namespace fanhub
