#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "archive/manifest.hpp"
#include "base/text_map.hpp"
#include "table/arrow.hpp"

namespace fanhub::archive {

/// The entries in some rows of a file, put back into stream order. Making this takes the work of
/// that, so that another thread can then read them straight through.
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
  FileEntries(const Manifest& manifest, const Columns& columns, const StreamKeys& keys);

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
  /// Where an entry's id and then its joined values are in `text_`.
  struct Extent {
    std::size_t end;
    std::uint32_t id_size;
    /// An index into `names_`.
    std::uint32_t names;
  };

  /// Returns their indices by their names in the column `stream`.
  TextMap<std::uint32_t> list_streams(const Manifest& manifest, const StreamKeys& keys);
  void sort();
  /// Returns each row's index into `names_`.
  std::vector<std::uint32_t> list_names(const table::Cells& joined);
  void copy_in_order(const Columns& columns);

  std::vector<std::string> streams_;
  std::vector<Place> order_;
  std::vector<Extent> extents_;
  Bytes text_;
  /// Each list of names that some entry has.
  std::vector<std::vector<std::string_view>> names_;
  Arena names_arena_;

  std::vector<std::string_view> values_;
  Arena values_arena_;
  std::vector<std::string_view> words_;
};

}  // namespace fanhub::archive
