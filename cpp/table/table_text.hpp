#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "table/array.hpp"

namespace fanhub::table {

// In both, `names` are those of the table's own columns and then of its fields, and times are ISO
// text. They throw once the text is over `most_bytes`.

/// Strict JSON: an array with an object for each row. A number that is not finite is null.
Bytes json_of_rows(const Table& table, const std::vector<std::string>& names,
                   std::size_t most_bytes);
/// CSV with a header. Text that a spreadsheet would take for a formula starts with an apostrophe.
Bytes csv_of_rows(const Table& table, const std::vector<std::string>& names,
                  std::size_t most_bytes);

}  // namespace fanhub::table
