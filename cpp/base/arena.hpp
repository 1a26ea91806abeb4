#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "base/bytes.hpp"

namespace fanhub {

/// Holds copies of many short texts at addresses that last until `clear`.
class Arena {
 public:
  /// Room for the caller to fill.
  char* allocate(std::size_t size) {
    if (size > block_.spare()) [[unlikely]] {
      const std::size_t capacity = std::clamp(2 * block_.size(), min_block, max_block);
      full_.push_back(std::exchange(block_, Bytes(std::max(capacity, size))));
    }
    return block_.extend(size);
  }

  std::string_view keep(std::string_view text) {
    char* const copy = allocate(text.size());
    copy_text(text, copy);
    return {copy, text.size()};
  }

  /// Keeps the newest block, so a steady load stops allocating.
  void clear() {
    full_.clear();
    block_.clear();
  }

 private:
  static constexpr std::size_t min_block = 512;
  static constexpr std::size_t max_block = std::size_t{4} << 20;

  Bytes block_;
  std::vector<Bytes> full_;
};

}  // namespace fanhub
