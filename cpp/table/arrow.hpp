#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "base/arena.hpp"
#include "table/array.hpp"

namespace fanhub::table {

// Arrow's C data interface. Its specification fixes the layout of these two.

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  std::int64_t flags;
  std::int64_t n_children;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  std::int64_t length;
  std::int64_t null_count;
  std::int64_t offset;
  std::int64_t n_buffers;
  std::int64_t n_children;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

ArrowSchema export_type(Type type);
/// Shares the array's buffers until the result is released, which any thread may do.
ArrowArray export_array(std::shared_ptr<const Array> array);

/// Reads another library's array of large binaries, large strings or doubles as text, in place.
class Cells {
 public:
  /// Throws if it has another type. `array` must outlast this.
  Cells(const ArrowSchema& schema, const ArrowArray& array);

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(array_->length); }
  /// Nothing for a null. A double's text lives in `arena`.
  std::optional<std::string_view> text(std::size_t row, Arena& arena) const;
  [[nodiscard]] bool is_null(std::size_t row) const {
    row += static_cast<std::size_t>(array_->offset);
    const auto* const valid = static_cast<const std::uint8_t*>(array_->buffers[0]);
    return valid != nullptr && (valid[row / 8] & (1U << (row % 8))) == 0;
  }
  /// Only for an array that is not of doubles.
  [[nodiscard]] std::string_view bytes(std::size_t row) const {
    const auto* const offsets =
        static_cast<const std::int64_t*>(array_->buffers[1]) + array_->offset;
    const auto* const text = static_cast<const char*>(array_->buffers[2]);
    return {text + offsets[row], text + offsets[row + 1]};
  }

 private:
  const ArrowArray* array_;
  bool doubles_;
};

/// Cells that have taken their array over, and release it on whichever thread they end.
class OwnedCells : public Cells {
 public:
  /// Leaves `array` marked as moved.
  OwnedCells(const ArrowSchema& schema, ArrowArray& array) : OwnedCells(schema, take_over(array)) {}

 private:
  using Owner = std::shared_ptr<ArrowArray>;
  static Owner take_over(ArrowArray& array);
  OwnedCells(const ArrowSchema& schema, Owner owner)
      : Cells(schema, *owner), owner_(std::move(owner)) {}

  Owner owner_;
};

}  // namespace fanhub::table
