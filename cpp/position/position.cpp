#include "position/position.hpp"

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <limits>
#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace fanhub {
namespace {

constexpr std::string_view version = "p2";
// In the order of Mark::Basis.
constexpr std::string_view basis_letters = "etgo";
constexpr char records_letter = 'r';
constexpr std::string_view base62 =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
constexpr std::size_t tag_digits = 8;

using Crc32 = boost::crc_32_type;
using Crc32c = boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true>;

template <class Crc>
std::uint32_t checksum(std::string_view stream) {
  Crc crc;
  crc.process_bytes(stream.data(), stream.size());
  return crc.checksum();
}

void append_number(std::string& text, std::uint64_t number, std::size_t least_digits = 1) {
  std::array<char, 11> digits{};
  std::size_t first = digits.size();
  for (; number > 0 || digits.size() - first < least_digits; number /= base62.size()) {
    digits[--first] = base62[number % base62.size()];
  }
  text.append(&digits[first], digits.size() - first);
}

[[noreturn]] void refuse_as_damaged() {
  throw Error(Fault::invalid_value, "is a damaged position");
}

/// Removes the digits that the text starts with. There must be one.
std::uint64_t take_number(std::string_view& text) {
  std::uint64_t number = 0;
  const std::size_t size = text.size();
  for (; !text.empty(); text.remove_prefix(1)) {
    const std::size_t digit = base62.find(text.front());
    if (digit == std::string_view::npos) break;
    if (number > (std::numeric_limits<std::uint64_t>::max() - digit) / base62.size())
      refuse_as_damaged();
    number = (number * base62.size()) + digit;
  }
  if (text.size() == size) refuse_as_damaged();
  return number;
}

bool take_letter(std::string_view& text, char letter) {
  const bool found = text.starts_with(letter);
  if (found) text.remove_prefix(1);
  return found;
}

Mark::Basis take_basis(std::string_view& text) {
  const std::size_t basis = text.empty() ? std::string_view::npos : basis_letters.find(text[0]);
  if (basis == std::string_view::npos) refuse_as_damaged();
  text.remove_prefix(1);
  return static_cast<Mark::Basis>(basis);
}

/// A mark as either format writes it.
struct WrittenMark {
  EntryId id;
  Mark::Basis basis = Mark::Basis::entry;
  std::optional<std::uint64_t> count{};
  std::optional<std::uint64_t> records{};

  [[nodiscard]] Mark checked() const {
    const bool is_entry = basis == Mark::Basis::entry;
    const bool is_oldest = basis == Mark::Basis::oldest;
    Mark mark{.id = id, .basis = basis};
    if (is_oldest && id) refuse_as_damaged();
    if (count) {
      if (*count > std::uint64_t{1} << 62U || !(is_entry || is_oldest)) refuse_as_damaged();
      mark.count = static_cast<std::int64_t>(*count);
    }
    if (records) {
      mark.records = static_cast<std::uint32_t>(*records);
      if (mark.records != *records || mark.records == 0 || !is_entry || !id) refuse_as_damaged();
      mark.id = id.previous();
    }
    return mark;
  }
};

void read_part(std::string_view text, std::vector<Position::value_type>& marks) {
  if (text.size() < tag_digits) refuse_as_damaged();
  std::string_view digits = text.substr(0, tag_digits);
  const StreamTag stream = take_number(digits);
  text.remove_prefix(tag_digits);
  WrittenMark mark{.id = {.ms = take_number(text)}};
  if (take_letter(text, '-')) mark.id.sequence = take_number(text);
  if (take_letter(text, '.')) mark.count = take_number(text);
  if (take_letter(text, '~')) {
    if (take_letter(text, records_letter)) {
      mark.records = take_number(text);
    } else {
      mark.basis = take_basis(text);
    }
  }
  if (!digits.empty() || !text.empty()) refuse_as_damaged();
  marks.emplace_back(stream, mark.checked());
}

template <class Number>
Number decimal(std::string_view text) {
  const auto number = parse_number<Number>(text);
  if (!number) refuse_as_damaged();
  return *number;
}

void read_p1_part(std::string_view text, std::map<std::uint32_t, Mark>& marks) {
  const auto stream = decimal<std::uint32_t>(take_until(text, '.'));
  const auto id = EntryId::parse(take_until(text, '.'));
  if (!id) refuse_as_damaged();
  WrittenMark written{.id = *id, .basis = take_basis(text)};
  if (const std::size_t at = text.find(records_letter); at != std::string_view::npos) {
    written.records = decimal<std::uint64_t>(text.substr(at + 1));
    text = text.substr(0, at);
  }
  if (!text.empty()) written.count = decimal<std::uint64_t>(text);
  const Mark mark = written.checked();
  // Of two places under one checksum nobody can say whose is which, so the earlier serves as a
  // time.
  if (const auto [at, is_new] = marks.emplace(stream, mark); !is_new) {
    at->second = {.id = std::min(at->second.id, mark.id), .basis = Mark::Basis::time};
  }
}

}  // namespace

void append_tag(std::string& text, StreamTag stream) {
  append_number(text += '_', stream, tag_digits);
}

void append_mark(std::string& text, const Mark& mark) {
  const EntryId id = mark.records > 0 ? mark.id.next() : mark.id;
  append_number(text, id.ms);
  if (id.sequence > 0) append_number(text += '-', id.sequence);
  if (mark.counted()) append_number(text += '.', static_cast<std::uint64_t>(mark.count));
  if (mark.records > 0) {
    append_number((text += '~') += records_letter, mark.records);
  } else if (mark.basis != Mark::Basis::entry) {
    (text += '~') += basis_letters[static_cast<std::size_t>(mark.basis)];
  }
}

std::string position_prefix(const Position& position, StreamTag stream) {
  std::string text(version);
  if (position.taken_ms > 0) append_number(text, position.taken_ms);
  for (const auto& [other, mark] : position) {
    if (other == stream) continue;
    append_tag(text, other);
    append_mark(text, mark);
  }
  if (stream != no_stream) append_tag(text, stream);
  return text;
}

std::string position_text(const Position& position) { return position_prefix(position, no_stream); }

std::optional<Mark> Start::in(std::string_view key) const {
  if (const auto found = marks.find(tag_of(key)); found != marks.end()) return found->second;
  // `p1` has a key's CRC-32, or if two keys share that, its CRC-32C.
  for (const auto crc : {checksum<Crc32c>(key), checksum<Crc32>(key)}) {
    if (const auto found = by_crc32.find(crc); found != by_crc32.end()) return found->second;
  }
  return rest;
}

bool is_position(std::string_view text) {
  return text.starts_with(version) || (text.starts_with('p') && text.contains('_'));
}

Start parse_position(std::string_view text) {
  const bool has_parts = text.contains('_');
  std::string_view head = take_until(text, '_');
  const std::string_view format = head.starts_with(version) ? version : head;
  head.remove_prefix(format.size());
  if (format != version && format != "p1")
    throw Error(Fault::invalid_value, "is a position from a newer fanhub");
  if (has_parts && text.empty()) refuse_as_damaged();
  Start start;
  if (!head.empty()) start.marks.taken_ms = take_number(head);
  if (!head.empty()) refuse_as_damaged();
  std::vector<Position::value_type> marks;
  while (!text.empty()) {
    if (format == version) {
      read_part(take_until(text, '_'), marks);
    } else {
      read_p1_part(take_until(text, '_'), start.by_crc32);
    }
  }
  // A client appends newer marks, so of a stream's the last one stands.
  std::ranges::stable_sort(marks, {}, &Position::value_type::first);
  for (const auto& [stream, mark] : marks)
    start.marks.insert_or_assign(start.marks.end(), stream, mark);
  return start;
}

}  // namespace fanhub
