#include "record/leaves.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "record/json_writer.hpp"

namespace fanhub {
namespace {

bool may_have_leaves(const Field& field) {
  return field.kind == Kind::object || (field.value.starts_with('{') && holds_json(field));
}

}  // namespace

bool names_leaf(std::string_view option, std::string_view path, Fields leaves) {
  return same_letters(option, path) && (option == path || find_member(leaves, option) == nullptr);
}

bool is_topic_leaf(const Layout& layout, std::string_view path, Fields leaves) {
  return std::ranges::any_of(layout.topic_fields,
                             [&](const auto& option) { return names_leaf(option, path, leaves); });
}

Leaves::Leaves(const Layout& layout) {
  for (const auto& [path, kind] : layout.types) declared_.insert(path);
}

Fields Leaves::of(const Record& record, bool with_beside) {
  const Fields beside = with_beside ? record.beside : Fields();
  parent_of_.clear();
  beside_ = 0;
  const auto is_nested = [](const Field& field) {
    return field.is_container() || may_have_leaves(field);
  };
  if (beside.empty() && std::ranges::none_of(record.fields, is_nested)) return record.fields;

  resolver_.clear();
  arena_.clear();
  leaves_.clear();
  parents_.assign(1, Parent{});
  add(beside, 0);
  beside_ = leaves_.size();
  add(record.fields, 0);
  return leaves_;
}

void Leaves::add(Fields members, std::uint32_t parent) {
  const Parent outer = parents_[parent];
  for (const Field& member : Members(members)) {
    std::string_view path = member.name;
    if (parent != 0) {
      const std::size_t size = outer.path.size() + 1 + member.name.size();
      char* const start = arena_.allocate(size);
      char* const dot = copy_text(outer.path, start);
      *dot = '.';
      copy_text(member.name, dot + 1);
      path = {start, size};
    }
    const bool enters =
        may_have_leaves(member) && path.size() <= max_path_bytes && !declared_.contains(path);
    const Field* const object = enters ? resolver_.open(member) : nullptr;
    if (object != nullptr && object->descendants > 0) {
      parents_.push_back({.path = path, .parent = parent, .depth = outer.depth + 1});
      add(inside(*object), static_cast<std::uint32_t>(parents_.size() - 1));
    } else {
      leaves_.emplace_back(as_scalar(member, arena_)).name = path;
      parent_of_.push_back(parent);
    }
  }
}

std::vector<std::string> Leaves::steps(const Field& leaf, std::size_t index) const {
  std::vector<std::string> steps;
  std::string_view path = leaf.name;
  for (auto at = parent_of_.empty() ? 0 : parent_of_[index]; at != 0; at = parents_[at].parent) {
    steps.emplace_back(path.substr(parents_[at].path.size() + 1));
    path = parents_[at].path;
  }
  steps.emplace_back(path);
  std::ranges::reverse(steps);
  return steps;
}

bool Leaves::overrides(std::size_t later, std::size_t earlier) const {
  if (parent_of_.empty() || is_beside(earlier) != is_beside(later)) return true;
  return parents_[parent_of_[later]].depth <= parents_[parent_of_[earlier]].depth;
}

}  // namespace fanhub
