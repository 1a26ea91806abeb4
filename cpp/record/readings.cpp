#include "record/readings.hpp"

#include <cmath>

#include "record/numbers.hpp"

namespace fanhub {

std::optional<double> Reading::quantity() const {
  if (number) return number;
  return parse_truth(value.value).transform([](bool truth) { return truth ? 1.0 : 0.0; });
}

std::optional<std::string_view> Reading::text() const {
  if (value.value.empty() && value.kind != Kind::text) return std::nullopt;
  if (!number) return cell_text(value.value, value.kind);
  return is_rounded(*number, value.value) ? std::optional(value.value) : std::nullopt;
}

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
  const Fields leaves = leaves_.of(record, /*with_beside=*/false);
  for (const Field& leaf : leaves) {
    const auto is = [&](std::string_view option) { return names_leaf(option, leaf.name, leaves); };
    if (is_topic_leaf(layout_, leaf.name, leaves) || is(layout_.time->options().field)) continue;
    const bool is_string = leaf.kind == Kind::text && !is(layout_.value_field);
    readings_.push_back({.name = leaf.name,
                         .value = leaf,
                         .number = is_string ? std::nullopt : parse_measurement(leaf.value),
                         .is_leaf = true});
  }
  return readings_;
}

}  // namespace fanhub
