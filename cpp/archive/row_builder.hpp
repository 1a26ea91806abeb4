#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "record/decoder.hpp"
#include "record/readings.hpp"
#include "table/column.hpp"

namespace fanhub::archive {

/// Turns entries into the rows of a file: one for each reading, the last of which also has the
/// entry as it was written. If no one topic stands for all of the entry, a row with no topic has
/// that.
class RowBuilder {
 public:
  static constexpr std::size_t max_rows = std::size_t{1} << 19;
  static constexpr std::size_t max_bytes = std::size_t{96} << 20;

  explicit RowBuilder(const Layout& layout) : decoder_(layout), readings_(layout) {}

  /// Returns false if the entry is rejected. It is kept all the same.
  bool add(const Entry& entry, std::string_view stream);
  /// Why the last entry was rejected.
  [[nodiscard]] const std::string& problem() const { return decoder_.problem(); }

  [[nodiscard]] bool full() const { return rows_ >= max_rows || bytes_ >= max_bytes; }
  /// The rows since the last call, in the order of their entries.
  table::Table take();

 private:
  void add_readings(const Record& record, const Entry& entry);
  /// Returns its index.
  std::size_t add_row(const Entry& entry, std::optional<Timestamp> time);
  /// Returns whether the cell has the text unchanged.
  bool put_text(table::Column& column, std::size_t row, std::string_view text);
  void put_words(table::Column& column, std::span<const std::string_view> words);

  Decoder decoder_;
  Readings readings_;
  std::size_t rows_ = 0;
  std::size_t bytes_ = 0;
  std::string stream_key_;
  std::string stream_name_;
  /// The topic of the first record of the entry in hand, and whether it stands for all so far.
  Bytes first_topic_;
  bool has_one_topic_ = false;
  Bytes joined_;

  using Type = table::Type;
  table::Column topic_{"topic", Type::text};
  table::Column time_{"time", Type::timestamp};
  table::Column name_{"name", Type::text};
  table::Column value_{"value", Type::real};
  table::Column text_{"text", Type::text};
  table::Column id_{"id", Type::text};
  table::Column stream_{"stream", Type::text};
  table::Column field_names_{"field_names", Type::binary};
  table::Column field_values_{"field_values", Type::binary};
};

}  // namespace fanhub::archive
