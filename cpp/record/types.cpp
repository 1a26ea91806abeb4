#include "record/types.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "record/json_writer.hpp"
#include "record/numbers.hpp"
#include "record/tree_edit.hpp"

namespace fanhub {
namespace {

std::optional<std::string_view> as_boolean(std::string_view text) {
  text = without_blanks(text);
  if (text == "1" || same_letters(text, true_text)) return true_text;
  if (text == "0" || same_letters(text, false_text)) return false_text;
  return std::nullopt;
}

bool declare(Field& field, Kind kind, Arena& arena) {
  if (field.kind == Kind::null || field.is_container()) return false;
  const auto value = convert(field.value, kind, arena);
  if (!value || (kind == field.kind && *value == field.value)) return false;
  field.value = *value;
  field.kind = kind;
  return true;
}

}  // namespace

std::optional<std::string_view> convert(std::string_view text, Kind kind, Arena& arena) {
  switch (kind) {
    case Kind::integer:
      return canonical_integer(text, arena);
    case Kind::boolean:
      return as_boolean(text);
    case Kind::real:
      if (const auto number = parse_declared_real(text)) return real_text(*number, arena);
      return std::nullopt;
    default:
      return text;
  }
}

Types::Types(const Layout& layout)
    : declared_(!layout.types.empty() || !layout.missing.empty()),
      topic_fields_(layout.topic_fields) {
  const auto add = [this](const std::string& path, std::optional<Kind> kind) {
    by_name_[path.size() % by_name_.size()].push_back({.path = path, .kind = kind});
    if (path.contains('.')) dotted_.push_back({.path = path, .kind = kind});
    if (kind == Kind::text) texts_.push_back(path);
  };
  for (const auto& [path, kind] : layout.types) add(path, kind);
  for (const char* name : {"Id", "DeviceId", "Timestamp"}) {
    if (!layout.types.contains(name)) add(name, std::nullopt);
  }
  for (const std::string& text : layout.missing) missing_.emplace_back(text, parse_real(text));
}

bool Types::apply(std::vector<Field>& fields, Arena& arena) {
  const bool deep = !dotted_.empty() || !missing_.empty();
  bool changed = !texts_.empty() && collapse_texts(fields, arena);
  changed |= deep && apply_paths(fields, arena);
  for (std::size_t i = 0; i < fields.size(); i += fields[i].descendants + 1) {
    if (deep && holds_json(fields[i])) changed |= apply_inside(fields[i], arena);
    for (const Rule& rule : by_name_[fields[i].name.size() % by_name_.size()]) {
      if (rule.path != fields[i].name) continue;
      if (rule.kind) {
        changed |= declare(fields[i], *rule.kind, arena);
      } else if (fields[i].kind == Kind::untyped && is_canonical_integer(fields[i].value)) {
        fields[i].kind = Kind::integer;
      }
      break;
    }
  }
  return changed;
}

bool Types::apply_paths(std::vector<Field>& fields, Arena& arena) {
  resolver_.clear();
  bool changed = !missing_.empty() && clear_missing(fields);
  for (const Rule& rule : dotted_) {
    const auto index = index_in(fields, resolver_.find(fields, rule.path, LetterCase::exact));
    if (index && rule.kind) changed |= declare(fields[*index], *rule.kind, arena);
  }
  return changed;
}

bool Types::collapse_texts(std::vector<Field>& fields, Arena& arena) {
  if (std::ranges::none_of(fields, &Field::is_container)) return false;
  bool changed = false;
  for (const std::string& path : texts_) {
    resolver_.clear();
    const auto index = index_in(fields, resolver_.find(fields, path, LetterCase::exact));
    if (!index || !fields[*index].is_container()) continue;
    collapse(fields, *index, arena);
    fields[*index].kind = Kind::text;
    changed = true;
  }
  return changed;
}

bool Types::apply_inside(Field& text, Arena& arena) {
  parsed_.clear();
  if (json_.read(text, parsed_, arena)) return false;
  const bool collapsed = collapse_texts(parsed_, arena);
  if (!apply_paths(parsed_, arena) && !collapsed) return false;
  text.value = as_scalar(parsed_.front(), arena).value;
  return true;
}

bool Types::clear_missing(std::vector<Field>& fields) {
  std::optional<std::vector<const Field*>> topics;
  bool changed = false;
  for (Field& field : fields) {
    if (!is_missing(field)) continue;
    if (!topics) {
      topics.emplace();
      for (const std::string& path : topic_fields_) topics->push_back(resolver_.find(fields, path));
    }
    // A device may well have the number that stands for no value.
    if (std::ranges::find(*topics, &field) != topics->end()) continue;
    field = {.name = field.name, .value = {}, .kind = Kind::null};
    changed = true;
  }
  return changed;
}

bool Types::is_missing(const Field& field) const {
  if (field.kind >= Kind::boolean) return false;
  const auto number = parse_real(field.value);
  const bool rounded =
      number && std::abs(*number) >= most_exact && is_canonical_integer(field.value);
  return std::ranges::any_of(missing_, [&](const auto& each) {
    return each.first == field.value || (number && !rounded && number == each.second);
  });
}

}  // namespace fanhub
