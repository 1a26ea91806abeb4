#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/text_map.hpp"
#include "record/json_reader.hpp"
#include "table/array.hpp"
#include "table/arrow.hpp"

namespace fanhub::table {

/// Turns a table's rows back into fields, nested as their columns' provenances say.
class RowReader {
 public:
  /// The cells must outlast this. Columns may share their steps, if no row has a value in both.
  void add_column(const Provenance& provenance, Kind kind, const Cells& cells);

  struct Row {
    Fields fields;
    Fields beside;
  };
  /// A field for each cell that is not null. They last until the next call.
  Row read(std::size_t row);

 private:
  struct Node {
    std::string name;
    /// Null for an object.
    const Cells* cells = nullptr;
    Kind kind = Kind::object;
    bool has_json = false;
    std::vector<const Node*> members{};
    TextMap<Node*> objects{};
  };

  void add_members(const Node& object, std::size_t row, std::vector<Field>& out);
  void add_cell(const Node& leaf, std::string_view text, std::vector<Field>& out);

  std::deque<Node> nodes_;
  Node record_;
  Node beside_;
  std::vector<Field> fields_;
  std::vector<Field> beside_fields_;
  JsonReader json_;
  Arena arena_;
};

}  // namespace fanhub::table
