#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "record/field.hpp"
#include "table/array.hpp"

namespace fanhub::table {

/// Leaves out codes that only look like numbers: "007", "+4930123", digits that would be rounded.
std::optional<double> plain_real(std::string_view text);

/// One column as it grows. Unless its type is declared, that is the narrowest one that holds every
/// value so far unchanged, and it stays at least so wide from one array to the next.
class Column {
 public:
  explicit Column(std::string name, std::optional<Type> declared = std::nullopt);

  /// Rows come in order, and those that are passed over are null. So is a value that does not fit
  /// a declared type, for which this returns false.
  bool put(std::size_t row, std::string_view value, Kind kind = Kind::untyped);
  /// For a column that is declared to hold numbers or moments.
  void put_word(std::size_t row, std::int64_t word);
  /// For a column that is declared to hold reals.
  void put_real(std::size_t row, double number) {
    put_word(row, std::bit_cast<std::int64_t>(number));
  }
  /// Makes the rows before this one null, if they have no value yet.
  void skip_to(std::size_t row);
  /// Hands over the first `rows` rows, which must be all that it has, and starts again.
  std::shared_ptr<Array> take(std::size_t rows);

  /// For identifiers: unless all of its values are integers, they are text.
  void keep_as_written() { as_written_ = true; }
  /// Whether most of the values since the last `take` began as numbers do, though it is text.
  [[nodiscard]] bool may_have_fallen_back() const {
    return type_ == Type::text && !declared_ && !as_written_ && 2 * like_numbers_ > texts_;
  }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  [[nodiscard]] bool is_text() const { return type_ == Type::text || type_ == Type::binary; }
  void fill_buffers();
  bool put_declared(std::string_view value);
  void put_inferred(std::string_view value, Kind kind);
  void put_null_word(std::string_view word);
  bool put_integer(std::string_view value);
  bool put_decimal(std::string_view value);
  void push_integer(std::int64_t number);
  void push_text(std::string_view value);
  void widen(Type type);
  void spell_integers();
  [[nodiscard]] bool all_utf8() const;
  void mark_valid(Array& array);

  std::string name_;
  bool declared_;
  Type type_;
  bool wide_ = false;
  bool negative_ = false;
  bool as_written_ = false;
  bool has_null_words_ = false;
  bool has_json_ = false;
  /// The values that are not empty, and those of them that may be numbers.
  std::size_t texts_ = 0;
  std::size_t like_numbers_ = 0;
  std::size_t size_ = 0;

  Rows absent_;
  /// Empty values and null words: null among numbers, and themselves among texts.
  Rows blank_;
  Rows truths_;
  Buffer<std::int64_t> words_;
  /// Whether the values' text is kept. It is for reals and booleans too, in case the column turns
  /// out to be text: "21.50" must not become "21.5". Integers can be spelled again, unless
  /// null words are among them.
  bool spelled_ = false;
  Buffer<std::int64_t> offsets_;
  Buffer<char> text_;
};

}  // namespace fanhub::table
