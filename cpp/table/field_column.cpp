#include "table/field_column.hpp"

#include <array>
#include <utility>

#include "record/decoder.hpp"
#include "record/leaves.hpp"
#include "record/numbers.hpp"
#include "record/types.hpp"

namespace fanhub::table {
namespace {

std::optional<Kind> declared_kind(const std::string& path, const Layout& layout) {
  const auto found = layout.types.find(path);
  return found == layout.types.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Type> type_of(std::optional<Kind> kind) {
  if (!kind) return std::nullopt;
  if (kind == Kind::integer) return Type::integer;
  if (kind == Kind::real) return Type::real;
  return kind == Kind::boolean ? Type::boolean : Type::text;
}

std::string type_name(Type type) {
  constexpr std::array names{"null", "bool", "int64", "uint64", "double", "time", "text", "bytes"};
  return names.at(static_cast<std::size_t>(type));
}

/// The warning for a column of text, if most of its values are numbers.
std::optional<std::string> describe_fallback(const Array& array) {
  std::size_t numbers = 0;
  BadValues others;
  for (std::size_t row = 0; row < array.size; ++row) {
    const std::string_view text = array.text_at(row);
    if (text.empty() || is_null_word(text)) continue;
    if (plain_real(text)) {
      ++numbers;
    } else {
      others.add(text);
    }
  }
  if (numbers <= others.count) return std::nullopt;
  const std::string cause = others.count > 0 ? others.describe(array.name)
                                             : quote(array.name) + " has had a string or a word";
  return cause +
         ", so its column is text, though most are numbers; declare it in types, or name "
         "such values in missing";
}

}  // namespace

FieldColumn::FieldColumn(const std::string& path, const Layout& layout, Fields leaves)
    : declared_(declared_kind(path, layout)),
      is_topic_(is_topic_leaf(layout, path, leaves)),
      is_plain_(!declared_ && !is_topic_ && !names_leaf(layout.value_field, path, leaves)),
      column_(path, type_of(declared_)) {
  if (is_topic_) column_.keep_as_written();
  if (!is_plain_ && !declared_ && !is_topic_) value_.emplace(path);
}

void FieldColumn::put_special(std::size_t row, const Field& field) {
  if (value_) {
    value_->put(row, field.value, field.kind);
  } else if (!declared_) {
    column_.put(row, without_idle_fraction(field), field.kind);
  } else {
    // The column reads reals itself, which saves printing each one only to read it again.
    arena_.clear();
    const auto value =
        declared_ == Kind::real ? std::nullopt : convert(field.value, *declared_, arena_);
    const Kind kind = field.kind == Kind::json ? Kind::json : Kind::untyped;
    if (!column_.put(row, value.value_or(field.value), kind)) misfits_.add(field.value);
  }
}

void FieldColumn::take(Table& table, bool in_series) {
  const std::size_t first = table.fields.size();
  const bool may_have_fallen_back = column_.may_have_fallen_back();
  if (value_) {
    value_->take(table);
  } else {
    table.fields.push_back(column_.take(table.rows));
  }
  for (const auto& array : std::span(table.fields).subspan(first)) {
    array->provenance.steps = steps;
    array->provenance.beside = beside;
  }

  const Array& array = *table.fields[first];
  if (const BadValues misfits = std::exchange(misfits_, {}); misfits.count > 0) {
    table.warnings.push_back(misfits.describe(path()) +
                             ", which does not fit its declared type and is null in the table");
  }
  if (auto warning = may_have_fallen_back ? describe_fallback(array) : std::nullopt) {
    table.warnings.push_back(std::move(*warning));
  }
  if (table.rows == 0 || array.type == Type::null) return;
  const Type last = std::exchange(last_type_, array.type);
  if (in_series && last != Type::null && last != array.type) {
    table.warnings.push_back("the column " + quote(path()) + " was " + type_name(last) +
                             " in the last table and is " + type_name(array.type) +
                             " in this one; for a type that holds still, declare it in types");
  }
}

}  // namespace fanhub::table
