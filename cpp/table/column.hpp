#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "table/array.hpp"

namespace fanhub::table {

/// One column as it grows. Unless its type is declared, that is the narrowest one that holds every
/// value so far unchanged, and it stays at least so wide from one array to the next.
class Column {
 public:
  explicit Column(std::string name, std::optional<Type> declared = std::nullopt);

  /// Rows come in order, and those that are passed over are null. So is a value that does not fit
  /// a declared type, for which this returns false.
  bool put(std::size_t row, std::string_view value);
  /// For a column that is declared to hold integers or moments.
  void put_word(std::size_t row, std::int64_t word);
  /// Makes the rows before this one null, if they have no value yet.
  void skip_to(std::size_t row);
  /// Hands over the first `rows` rows, which must be all that it has, and starts again.
  std::shared_ptr<Array> take(std::size_t rows);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] Type type() const { return type_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  [[nodiscard]] bool is_text() const { return type_ == Type::text || type_ == Type::binary; }
  void fill_buffers();
  bool put_declared(std::string_view value);
  void put_inferred(std::string_view value);
  bool put_integer(std::string_view value);
  bool put_real(std::string_view value);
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
  std::size_t size_ = 0;

  Rows absent_;
  /// Empty values: null among numbers, and themselves among texts.
  Rows blank_;
  Rows truths_;
  Buffer<std::int64_t> words_;
  /// Whether the values' text is kept. It is for reals and booleans too, in case the column turns
  /// out to be text: "21.50" must not become "21.5". Integers can be spelled again.
  bool spelled_ = false;
  Buffer<std::int64_t> offsets_;
  Buffer<char> text_;
};

}  // namespace fanhub::table
