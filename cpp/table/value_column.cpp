#include "table/value_column.hpp"

#include <bit>
#include <cmath>
#include <utility>

#include "record/numbers.hpp"

namespace fanhub::table {

void ValueColumn::put(std::size_t row, std::string_view value, Kind kind) {
  const auto number = parse_measurement(value);
  if (!number) {
    if (!value.empty()) others_.put(row, value, kind);
    return;
  }
  Arena arena;
  if (std::abs(*number) >= most_exact && canonical_integer(value, arena)) {
    others_.put(row, value, kind);
    large_rows_.add(row);
    large_.add(value);
    return;
  }
  const bool is_integer = *number == std::trunc(*number) && is_canonical_integer(value);
  may_be_integers_ &= is_integer;
  has_integers_ |= is_integer;
  numbers_.put_real(row, *number);
}

void ValueColumn::take(Table& table) {
  std::shared_ptr<Array> numbers = numbers_.take(table.rows);
  std::shared_ptr<Array> others = others_.take(table.rows);
  numbers->provenance.has_integers = has_integers_;
  const bool has_numbers = numbers->nulls < table.rows || large_.count > 0;
  if (may_be_integers_ && (were_integers_ || large_.count > 0) && make_integers(numbers, others)) {
    were_integers_ = true;
  } else if (has_numbers) {
    may_be_integers_ = false;
    if (large_.count > 0) {
      table.warnings.push_back(large_.describe(numbers->name) +
                               ", which a double would round, so it is in " + quote(others->name));
    }
  }
  large_ = {};
  large_rows_ = {};
  table.fields.push_back(std::move(numbers));
  had_others_ = had_others_ || others->nulls < table.rows;
  if (had_others_) table.fields.push_back(std::move(others));
}

bool ValueColumn::make_integers(std::shared_ptr<Array>& numbers,
                                std::shared_ptr<Array>& others) const {
  const bool has_none = numbers->nulls == numbers->size && large_.count == 0;
  Column integers(numbers->name, has_none ? std::optional(Type::integer) : std::nullopt);
  Column rest(others->name, Type::text);
  for (std::size_t row = 0; row < numbers->size; ++row) {
    if (!numbers->is_null(row)) {
      const auto number = std::bit_cast<double>(numbers->words.items()[row]);
      integers.put(row, std::to_string(static_cast<std::int64_t>(number)));
    } else if (!others->is_null(row)) {
      (large_rows_.has(row) ? integers : rest).put(row, others->text_at(row));
    }
  }
  if (integers.type() != Type::integer && integers.type() != Type::natural) return false;
  const Provenance provenance = others->provenance;
  numbers = integers.take(numbers->size);
  others = rest.take(others->size);
  others->provenance = provenance;
  return true;
}

}  // namespace fanhub::table
