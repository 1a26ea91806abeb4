#include "record/readings.hpp"

#include "record/numbers.hpp"

namespace fanhub {

std::span<const Reading> Readings::of(const Record& record) {
  resolver_.clear();
  readings_.clear();
  const Field* const name = resolver_.find(record, layout_.name_field);
  const bool named = name != nullptr && !name->value.empty();
  const auto value = named ? resolver_.value(record, layout_.value_field) : std::nullopt;
  if (value && !looks_like_object(value->value)) {
    readings_.push_back(
        {.name = name->value, .value = *value, .number = parse_measurement(value->value)});
    return readings_;
  }
  for (const Field& leaf : leaves_.of(record, /*with_beside=*/false)) {
    if (layout_.is_topic_field(leaf.name) || same_letters(leaf.name, layout_.time->options().field))
      continue;
    const bool is_string = leaf.kind == Kind::text && !same_letters(leaf.name, layout_.value_field);
    readings_.push_back({.name = leaf.name,
                         .value = leaf,
                         .number = is_string ? std::nullopt : parse_measurement(leaf.value),
                         .is_leaf = true});
  }
  return readings_;
}

}  // namespace fanhub
