#include "table/table_text.hpp"

#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/json_writer.hpp"
#include "record/numbers.hpp"
#include "record/timestamp.hpp"

namespace fanhub::table {
namespace {

Field cell_of(const Array& array, std::size_t row, Arena& arena) {
  const auto cell = [](std::string_view value, Kind kind) {
    return Field{.name = {}, .value = value, .kind = kind};
  };
  if (array.type == Type::null || array.is_null(row)) return cell({}, Kind::null);
  if (array.type == Type::boolean) {
    const bool truth = (array.truths.items()[row / 8] & (1U << (row % 8))) != 0;
    return cell(truth ? true_text : false_text, Kind::boolean);
  }
  const std::int64_t word = array.words.items()[row];
  switch (array.type) {
    case Type::integer:
      return cell(arena.keep(std::to_string(word)), Kind::integer);
    case Type::natural:
      return cell(arena.keep(std::to_string(std::bit_cast<std::uint64_t>(word))), Kind::integer);
    case Type::real:
      return cell(real_text(std::bit_cast<double>(word), arena), Kind::real);
    case Type::timestamp:
      return cell(arena.keep(iso_text(word)), Kind::text);
    default:
      return cell(array.text_at(row), Kind::text);
  }
}

/// Calls `write(row)` with each row's cells, which have their columns' names.
template <class Write>
void for_each_row(const Table& table, const std::vector<std::string>& names, const Bytes& out,
                  std::size_t most_bytes, Write write) {
  std::vector<std::shared_ptr<Array>> arrays = table.own;
  arrays.append_range(table.fields);
  std::vector<Field> cells(arrays.size());
  Arena arena;
  for (std::size_t row = 0; row < table.rows; ++row) {
    arena.clear();
    for (std::size_t i = 0; i < cells.size(); ++i) {
      cells[i] = cell_of(*arrays[i], row, arena);
      cells[i].name = names.at(i);
    }
    write(Fields(cells));
    if (out.size() > most_bytes) {
      throw Error(
          Fault::invalid_value,
          "the answer would be over " + std::to_string(most_bytes >> 20) + " MiB; ask for less");
    }
  }
}

void write_csv_text(Bytes& out, std::string_view text) {
  const std::string_view start = without_blanks(text);
  const bool is_formula = !start.empty() && std::string_view("=+-@").contains(start.front()) &&
                          !parse_measurement(text);
  // Where commas are decimal points, spreadsheets part cells at semicolons.
  const bool quoted =
      is_formula || text.empty() || text.find_first_of(",;\t\"\r\n") != std::string_view::npos;
  if (quoted) out.push_back('"');
  if (is_formula) out.push_back('\'');
  for (const char byte : valid_utf8(text)) {
    if (byte == '"') out.push_back('"');
    out.push_back(byte);
  }
  if (quoted) out.push_back('"');
}

void write_csv_row(Bytes& out, Fields cells) {
  for (const Field& cell : cells) {
    if (&cell != cells.data()) out.push_back(',');
    if (cell.kind == Kind::text) {
      write_csv_text(out, cell.value);
    } else {
      out.append(cell_text(cell.value, cell.kind));
    }
  }
  out.append("\r\n");
}

}  // namespace

Bytes json_of_rows(const Table& table, const std::vector<std::string>& names,
                   std::size_t most_bytes) {
  Bytes out;
  out.push_back('[');
  for_each_row(table, names, out, most_bytes, [&out](Fields cells) {
    if (out.size() > 1) out.push_back(',');
    write_json(out, cells);
  });
  out.push_back(']');
  return out;
}

Bytes csv_of_rows(const Table& table, const std::vector<std::string>& names,
                  std::size_t most_bytes) {
  Bytes out;
  std::vector<Field> header;
  header.reserve(names.size());
  for (const std::string& name : names) header.push_back({.name = {}, .value = name});
  write_csv_row(out, header);
  for_each_row(table, names, out, most_bytes, [&out](Fields cells) { write_csv_row(out, cells); });
  return out;
}

}  // namespace fanhub::table
