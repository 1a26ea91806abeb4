#include "position/position.hpp"

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"

namespace fanhub {
namespace {

constexpr std::string_view version = "p1";
// In the order of Mark::Basis.
constexpr std::string_view basis_letters = "etgo";
constexpr char records_letter = 'r';

template <class Crc>
std::uint32_t checksum(std::string_view stream) {
  Crc crc;
  crc.process_bytes(stream.data(), stream.size());
  return crc.checksum();
}

using Crc32 = boost::crc_32_type;
using Crc32c = boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true>;

/// What stands for each key in a position: its CRC-32, or if two keys share that, its CRC-32C.
std::vector<std::uint32_t> tags_of(std::span<const std::string> streams) {
  std::vector<std::uint32_t> tags(streams.size());
  std::ranges::transform(streams, tags.begin(), checksum<Crc32>);
  std::vector<std::uint32_t> sorted = tags;
  std::ranges::sort(sorted);
  for (std::size_t i = 0; i < tags.size(); ++i) {
    if (std::ranges::equal_range(sorted, tags[i]).size() > 1)
      tags[i] = checksum<Crc32c>(streams[i]);
  }
  return tags;
}

void append_number(std::string& text, std::uint64_t number) {
  std::array<char, 20> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void append_tag(std::string& text, std::uint32_t tag) {
  text += '_';
  append_number(text, tag);
  text += '.';
}

std::optional<Mark> parse_mark(std::string_view text) {
  const auto id = EntryId::parse(take_until(text, '.'));
  const std::size_t basis = text.empty() ? std::string_view::npos : basis_letters.find(text[0]);
  if (!id || basis == std::string_view::npos) return std::nullopt;
  Mark mark{.id = *id, .basis = static_cast<Mark::Basis>(basis)};
  if (mark.basis == Mark::Basis::oldest && mark.id) return std::nullopt;
  text.remove_prefix(1);
  if (const std::size_t at = text.find(records_letter); at != std::string_view::npos) {
    mark.records = parse_number<std::uint32_t>(text.substr(at + 1)).value_or(0);
    if (mark.records == 0 || mark.basis != Mark::Basis::entry || !mark.id) return std::nullopt;
    mark.id = mark.id.previous();
    text = text.substr(0, at);
  }
  if (text.empty()) return mark;
  mark.count = parse_number<std::int64_t>(text).value_or(-1);
  constexpr std::int64_t most = std::int64_t{1} << 62;
  const bool has_count = mark.basis == Mark::Basis::entry || mark.basis == Mark::Basis::oldest;
  if (mark.count < 0 || mark.count > most || !has_count) return std::nullopt;
  return mark;
}

}  // namespace

void append_mark(std::string& text, const Mark& mark) {
  EntryId::Digits digits;
  text += (mark.records > 0 ? mark.id.next() : mark.id).text(digits);
  text += '.';
  text += basis_letters[static_cast<std::size_t>(mark.basis)];
  if (mark.counted()) append_number(text, static_cast<std::uint64_t>(mark.count));
  if (mark.records > 0) append_number(text += records_letter, mark.records);
}

std::string position_prefix(const Position& position, std::size_t stream,
                            std::span<const std::string> streams) {
  const std::vector<std::uint32_t> tags = tags_of(streams);
  std::string text(version);
  for (std::size_t i = 0; i < position.size(); ++i) {
    if (i == stream) continue;
    append_tag(text, tags[i]);
    append_mark(text, position[i]);
  }
  if (stream < streams.size()) append_tag(text, tags[stream]);
  return text;
}

std::string position_text(const Position& position, std::span<const std::string> streams) {
  return position_prefix(position, streams.size(), streams);
}

Start parse_position(std::string_view text, std::span<const std::string> streams) {
  std::map<std::uint32_t, Mark> marks;
  std::string_view rest = text;
  if (take_until(rest, '_') != version)
    throw Error(Fault::invalid_value, "is a position from a newer fanhub");
  while (!rest.empty()) {
    std::string_view part = take_until(rest, '_');
    const auto stream = parse_number<std::uint32_t>(take_until(part, '.'));
    const auto mark = parse_mark(part);
    if (!stream || !mark) throw Error(Fault::invalid_value, "is a damaged position");
    // Of two places under one tag nobody can say whose is which, so the earlier serves as a time.
    if (const auto [at, is_new] = marks.emplace(*stream, *mark); !is_new) {
      at->second = {.id = std::min(at->second.id, mark->id), .basis = Mark::Basis::time};
    }
  }
  Start start(streams.size());
  for (std::size_t i = 0; i < streams.size(); ++i) {
    for (const auto tag : {checksum<Crc32>(streams[i]), checksum<Crc32c>(streams[i])}) {
      if (const auto found = marks.find(tag); found != marks.end()) start[i] = found->second;
    }
  }
  if (start == Start(streams.size()))
    throw Error(Fault::invalid_value, "is a position in another stream");
  return start;
}

}  // namespace fanhub
