#include "record/tree_edit.hpp"

#include <functional>

#include "record/json_writer.hpp"

namespace fanhub {
namespace {

/// For the containers that the field at `index` is inside.
void add_to_ancestors(std::span<Field> fields, std::size_t index, std::ptrdiff_t descendants) {
  for (std::size_t i = 0; i < index; ++i) {
    if (i + fields[i].descendants < index) {
      i += fields[i].descendants;
    } else {
      fields[i].descendants = static_cast<std::uint32_t>(fields[i].descendants + descendants);
    }
  }
}

}  // namespace

std::optional<std::size_t> index_in(Fields fields, const Field* field) {
  const std::less<const Field*> before;
  if (before(field, fields.data()) || !before(field, fields.data() + fields.size()))
    return std::nullopt;
  return static_cast<std::size_t>(field - fields.data());
}

void replace_tree(std::vector<Field>& fields, std::size_t index, Fields with) {
  const auto first = fields.begin() + static_cast<std::ptrdiff_t>(index);
  const std::ptrdiff_t size = std::ssize(tree_of(*first));
  add_to_ancestors(fields, index, std::ssize(with) - size);
  fields.insert(fields.erase(first, first + size), with.begin(), with.end());
}

void collapse(std::vector<Field>& fields, std::size_t index, Arena& arena) {
  const Field json = as_scalar(fields[index], arena);
  replace_tree(fields, index, {&json, 1});
}

void copy_without(Fields fields, const Field& left_out, std::vector<Field>& out) {
  const std::size_t start = out.size();
  const auto index = static_cast<std::size_t>(&left_out - fields.data());
  const Fields before = fields.first(index);
  const Fields after = fields.subspan(index + tree_of(left_out).size());
  out.insert(out.end(), before.begin(), before.end());
  add_to_ancestors(std::span(out).subspan(start), index, -std::ssize(tree_of(left_out)));
  out.insert(out.end(), after.begin(), after.end());
}

}  // namespace fanhub
