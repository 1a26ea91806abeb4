#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "archive/manifest.hpp"
#include "table/arrow.hpp"

namespace fanhub::archive {

/// The entries in some rows of a file, put back into stream order.
class FileEntries {
 public:
  struct Columns {
    table::OwnedCells id;
    /// It may be left out if only one stream has entries.
    std::optional<table::OwnedCells> stream;
    table::OwnedCells field_names;
    table::OwnedCells field_values;
  };

  /// Entries with one id are in the order of their streams in `keys`. Throws if the rows disagree
  /// with the manifest.
  FileEntries(const Manifest& manifest, Columns columns, const StreamKeys& keys);

  /// Those with entries in the file.
  [[nodiscard]] const std::vector<std::string>& streams() const { return streams_; }

  [[nodiscard]] std::size_t size() const { return order_.size(); }
  [[nodiscard]] EntryId id(std::size_t index) const { return order_[index].id; }
  /// An index into `streams`.
  [[nodiscard]] std::size_t stream(std::size_t index) const { return order_[index].stream; }
  /// It lasts until the next call.
  Entry entry(std::size_t index);

 private:
  struct Place {
    EntryId id;
    std::uint32_t stream;
    std::uint32_t row;
    auto operator<=>(const Place&) const = default;
  };

  Columns columns_;
  std::vector<std::string> streams_;
  std::vector<Place> order_;

  /// The next entry most likely has the same names as the last.
  std::optional<std::string_view> joined_names_;
  std::vector<std::string_view> names_;
  Arena names_arena_;
  std::vector<std::string_view> values_;
  Arena values_arena_;
  std::vector<std::string_view> words_;
};

}  // namespace fanhub::archive
