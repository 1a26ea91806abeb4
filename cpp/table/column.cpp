#include "table/column.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "record/numbers.hpp"

namespace fanhub::table {
namespace {

/// Whether the text starts as a canonical integer does, and as "007" and "-0" do not.
bool starts_canonical(std::string_view text) {
  return text[0] == '-' ? text.size() > 1 && text[1] != '0' : text[0] != '0' || text.size() == 1;
}

/// The short way for the usual plain real, such as "21.5" or "-0.25", which is short and unpadded.
bool read_decimal(std::string_view text, double& number) {
  constexpr std::size_t most_exact_digits = 15;
  const std::string_view digits = text.substr(text[0] == '-' ? 1 : 0);
  if (digits.empty() || digits.size() > most_exact_digits || !is_digit(digits[0])) return false;
  if (digits[0] == '0' && digits.size() > 1 && digits[1] != '.') return false;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && stop == text.end();
}

}  // namespace

std::optional<double> plain_real(std::string_view text) {
  std::optional<double> number = parse_number<double>(text);
  if (!number || text.back() == ')') number = parse_real(text);
  if (!number) return std::nullopt;
  const auto first = std::ranges::find_if(text, is_digit);
  const auto last = std::find_if_not(first, text.end(), is_digit);
  if (first == last || (first != text.begin() && first[-1] == '.')) return number;
  if (*first == '0' && last - first > 1) return std::nullopt;
  const bool whole = last == text.end() || (*last != '.' && lower(*last) != 'e');
  const bool signed_plus = first != text.begin() && first[-1] == '+';
  if (whole && (signed_plus || std::abs(*number) >= most_exact)) return std::nullopt;
  return number;
}

Column::Column(std::string name, std::optional<Type> declared)
    : name_(std::move(name)),
      declared_(declared.has_value()),
      type_(declared.value_or(Type::null)),
      spelled_(is_text()) {
  fill_buffers();
}

bool Column::put(std::size_t row, std::string_view value, Kind kind) {
  if (row != size_) skip_to(row);
  has_json_ |= kind > Kind::text;
  if (!value.empty()) {
    ++texts_;
    like_numbers_ += kind != Kind::text && (is_digit(value[0]) || value[0] == '-') ? 1 : 0;
  }
  if (is_text()) {
    push_text(cell_text(value, kind));
  } else if (value.empty()) {
    blank_.add(size_++);
    fill_buffers();
    return true;
  } else if (!declared_) {
    put_inferred(value, kind);
  } else if (!put_declared(value)) {
    skip_to(row + 1);
    return is_null_word(value);
  }
  ++size_;
  return true;
}

void Column::put_word(std::size_t row, std::int64_t word) {
  if (row != size_) skip_to(row);
  words_.push_back(word);
  ++size_;
}

void Column::skip_to(std::size_t row) {
  while (size_ < row) absent_.add(size_++);
  fill_buffers();
}

void Column::fill_buffers() {
  if (spelled_) offsets_.fill_to(size_ + 1, static_cast<std::int64_t>(text_.size()));
  if (type_ != Type::null && type_ != Type::boolean && !is_text()) words_.fill_to(size_, 0);
}

bool Column::put_declared(std::string_view value) {
  if (type_ == Type::real) {
    const auto number = parse_declared_real(value);
    if (number) words_.push_back(std::bit_cast<std::int64_t>(*number));
    return number.has_value();
  }
  if (type_ == Type::integer) {
    const auto number = parse_number<std::int64_t>(value);
    if (number) push_integer(*number);
    return number.has_value();
  }
  if (value == true_text) truths_.add(size_);
  return value == true_text || value == false_text;
}

void Column::put_inferred(std::string_view value, Kind kind) {
  const bool is_string = kind == Kind::text;
  if (!is_string && kind != Kind::boolean && type_ != Type::boolean) {
    if (type_ != Type::real && put_integer(value)) {
      if (spelled_) push_text(value);
      return;
    }
    if (!wide_ && !as_written_ && put_decimal(value)) return;
  }
  if (kind <= Kind::text && !as_written_ && is_null_word(value)) {
    put_null_word(value);
    return;
  }
  const auto truth = is_string ? std::nullopt : parse_truth(value);
  if (truth && (type_ == Type::null || type_ == Type::boolean)) {
    widen(Type::boolean);
    if (*truth) truths_.add(size_);
  } else {
    widen(Type::text);
  }
  push_text(cell_text(value, kind));
}

void Column::put_null_word(std::string_view word) {
  if (!std::exchange(spelled_, true)) spell_integers();
  has_null_words_ = true;
  blank_.add(size_);
  push_text(word);
  if (type_ != Type::null && type_ != Type::boolean) words_.push_back(0);
}

bool Column::put_integer(std::string_view value) {
  if (!starts_canonical(value)) return false;
  if (const auto number = parse_number<std::int64_t>(value)) {
    if (type_ == Type::natural && *number < 0) return false;
    if (type_ == Type::null) widen(Type::integer);
    push_integer(*number);
    return true;
  }
  const auto number = negative_ ? std::nullopt : parse_number<std::uint64_t>(value);
  if (!number) return false;
  widen(Type::natural);
  wide_ = true;
  words_.push_back(std::bit_cast<std::int64_t>(*number));
  return true;
}

bool Column::put_decimal(std::string_view value) {
  double number = 0;
  if (!read_decimal(value, number)) {
    const auto unusual = plain_real(value);
    if (!unusual) return false;
    number = *unusual;
  }
  if (type_ != Type::real) widen(Type::real);
  words_.push_back(std::bit_cast<std::int64_t>(number));
  push_text(value);
  return true;
}

void Column::push_integer(std::int64_t number) {
  constexpr auto exact = static_cast<std::int64_t>(most_exact);
  negative_ |= number < 0;
  wide_ |= number > exact || number < -exact;
  words_.push_back(number);
}

void Column::push_text(std::string_view value) {
  copy_text(value, text_.extend(value.size()));
  offsets_.push_back(static_cast<std::int64_t>(text_.size()));
}

void Column::widen(Type type) {
  if (type == type_) return;
  const bool spelled = spelled_ || (type != Type::integer && type != Type::natural);
  if (spelled && !spelled_) spell_integers();
  if (type == Type::real) {
    for (auto& word : words_.items()) word = std::bit_cast<std::int64_t>(static_cast<double>(word));
  } else if (type == Type::text) {
    words_ = {};
    truths_ = {};
    wide_ = false;
  }
  type_ = type;
  spelled_ = spelled;
  fill_buffers();
}

void Column::spell_integers() {
  offsets_.push_back(0);
  for (std::size_t row = 0; row < size_; ++row) {
    std::array<char, 24> digits{};
    char* end = digits.data();
    if (!absent_.has(row) && !blank_.has(row)) {
      const std::int64_t word = words_.items()[row];
      end = type_ == Type::natural
                ? std::to_chars(end, digits.end(), std::bit_cast<std::uint64_t>(word)).ptr
                : std::to_chars(end, digits.end(), word).ptr;
    }
    push_text({digits.data(), end});
  }
}

bool Column::all_utf8() const {
  unsigned char bits = 0;
  for (const char byte : text_.items()) bits |= static_cast<unsigned char>(byte);
  if (bits < 0x80) return true;
  const auto offsets = offsets_.items();
  for (std::size_t row = 0; row < size_; ++row) {
    const char* const text = text_.items().data();
    if (!is_utf8({text + offsets[row], text + offsets[row + 1]})) return false;
  }
  return true;
}

void Column::mark_valid(Array& array) {
  if (is_text()) blank_ = {};
  if (absent_.bytes.size() + blank_.bytes.size() == 0) return;
  const std::size_t bytes = (size_ + 7) / 8;
  absent_.bytes.fill_to(bytes, 0);
  blank_.bytes.fill_to(bytes, 0);
  for (std::size_t i = 0; i < bytes; ++i) {
    const std::uint8_t nulls = absent_.bytes.items()[i] | blank_.bytes.items()[i];
    array.nulls += static_cast<std::size_t>(std::popcount(nulls));
    array.valid.push_back(static_cast<std::uint8_t>(~nulls));
  }
}

std::shared_ptr<Array> Column::take(std::size_t rows) {
  skip_to(rows);
  // With no numbers beside them, null words are text. The next array may yet be numbers.
  const bool only_null_words = type_ == Type::null && std::exchange(has_null_words_, false);
  if (only_null_words) type_ = Type::text;
  if (type_ == Type::text && !all_utf8()) type_ = Type::binary;
  auto array = std::make_shared<Array>();
  array->name = name_;
  array->type = type_;
  array->size = rows;
  array->wide = wide_;
  array->provenance.has_json = has_json_ && is_text();
  mark_valid(*array);
  array->provenance.has_integers = type_ == Type::integer && array->nulls > 0;
  if (type_ == Type::boolean) truths_.bytes.fill_to((rows / 8) + 1, 0);
  array->truths = std::move(truths_.bytes);
  array->words = std::move(is_text() ? offsets_ : words_);
  if (is_text()) array->text = std::move(text_);
  array->words.shrink_to_fit();
  array->text.shrink_to_fit();

  if (only_null_words) type_ = Type::null;
  size_ = texts_ = like_numbers_ = 0;
  absent_ = {};
  blank_ = {};
  offsets_ = {};
  text_ = {};
  fill_buffers();
  return array;
}

}  // namespace fanhub::table
