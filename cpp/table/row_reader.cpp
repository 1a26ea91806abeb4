#include "table/row_reader.hpp"

#include <span>

#include "base/error.hpp"
#include "record/quote.hpp"

namespace fanhub::table {

void RowReader::add_column(const Provenance& provenance, Kind kind, const Cells& cells) {
  if (provenance.steps.empty()) return;
  if (provenance.steps.size() > max_nesting) {
    throw Error(Fault::invalid_value, "the column that starts with " +
                                          quote(provenance.steps.front()) + " nests deeper than " +
                                          std::to_string(max_nesting));
  }
  Node* parent = provenance.beside ? &beside_ : &record_;
  for (const std::string& step : std::span(provenance.steps).first(provenance.steps.size() - 1)) {
    Node*& object = parent->objects[step];
    if (object == nullptr) {
      object = &nodes_.emplace_back(Node{.name = step});
      parent->members.push_back(object);
    }
    parent = object;
  }
  parent->members.push_back(&nodes_.emplace_back(Node{.name = provenance.steps.back(),
                                                      .cells = &cells,
                                                      .kind = kind,
                                                      .has_json = provenance.has_json}));
}

RowReader::Row RowReader::read(std::size_t row) {
  arena_.clear();
  fields_.clear();
  beside_fields_.clear();
  add_members(record_, row, fields_);
  add_members(beside_, row, beside_fields_);
  return {.fields = fields_, .beside = beside_fields_};
}

void RowReader::add_members(const Node& object, std::size_t row, std::vector<Field>& out) {
  for (const Node* const member : object.members) {
    if (member->cells != nullptr) {
      if (const auto text = member->cells->text(row, arena_)) add_cell(*member, *text, out);
      continue;
    }
    const std::size_t at = out.size();
    out.push_back({.name = member->name, .value = {}, .kind = Kind::object});
    add_members(*member, row, out);
    out[at].descendants = static_cast<std::uint32_t>(out.size() - at - 1);
    if (out[at].descendants == 0) out.pop_back();
  }
}

void RowReader::add_cell(const Node& leaf, std::string_view text, std::vector<Field>& out) {
  const Field field{.name = leaf.name, .value = text, .kind = leaf.kind};
  const std::size_t at = out.size();
  if (leaf.has_json && !json_.read(field, out, arena_)) {
    // Only containers, numbers and booleans were written as JSON.
    if (out[at].kind != Kind::text && out[at].kind != Kind::null) return;
    out.resize(at);
  }
  out.push_back(field);
}

}  // namespace fanhub::table
