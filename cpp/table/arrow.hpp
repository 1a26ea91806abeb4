#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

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

/// Reads another library's array of large binaries or of doubles as text, in place.
class Cells {
 public:
  /// Throws if it has another type. `array` must outlast this.
  Cells(const ArrowSchema& schema, const ArrowArray& array);

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(array_->length); }
  /// Nothing for a null. A double's text lives in `arena`.
  std::optional<std::string_view> text(std::size_t row, Arena& arena) const;

 private:
  const ArrowArray* array_;
  bool doubles_;
};

}  // namespace fanhub::table
