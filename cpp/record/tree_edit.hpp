#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "base/arena.hpp"
#include "record/field.hpp"

namespace fanhub {

/// Where the field is among these, if it is one of them.
std::optional<std::size_t> index_in(Fields fields, const Field* field);
/// Puts `with` in place of the field at `index` and its descendants.
void replace_tree(std::vector<Field>& fields, std::size_t index, Fields with);
/// Turns the container at `index` into its JSON.
void collapse(std::vector<Field>& fields, std::size_t index, Arena& arena);
/// Appends the fields, but for one of them and its descendants.
void copy_without(Fields fields, const Field& left_out, std::vector<Field>& out);

}  // namespace fanhub
