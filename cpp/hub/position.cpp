#include "hub/position.hpp"

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/json_writer.hpp"

namespace fanhub {
namespace {

constexpr std::string_view version = "p1";
// In the order of Mark::Basis.
constexpr std::string_view basis_letters = "etgo";

std::uint32_t checksum(std::string_view stream) {
  boost::crc_32_type crc;
  crc.process_bytes(stream.data(), stream.size());
  return crc.checksum();
}

void append_number(std::string& text, std::uint64_t number) {
  std::array<char, 20> digits{};
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void append_stream(std::string& text, std::string_view stream) {
  text += '_';
  append_number(text, checksum(stream));
  text += '.';
}

[[noreturn]] void refuse(std::string_view text, const std::string& why) {
  throw Error(Fault::invalid_value, "since=" + quote(text) + ' ' + why);
}

std::optional<Mark> parse_mark(std::string_view text) {
  const auto id = EntryId::parse(take_until(text, '.'));
  const std::size_t basis = text.empty() ? std::string_view::npos : basis_letters.find(text[0]);
  if (!id || basis == std::string_view::npos) return std::nullopt;
  Mark mark{.id = *id, .basis = static_cast<Mark::Basis>(basis)};
  if (mark.basis == Mark::Basis::oldest && mark.id) return std::nullopt;
  if (text.size() == 1) return mark;
  mark.count = parse_number<std::int64_t>(text.substr(1)).value_or(-1);
  constexpr std::int64_t most = std::int64_t{1} << 62;
  const bool has_count = mark.basis == Mark::Basis::entry || mark.basis == Mark::Basis::oldest;
  if (mark.count < 0 || mark.count > most || !has_count) return std::nullopt;
  return mark;
}

Start parse_position(std::string_view text, std::span<const std::string> streams) {
  std::map<std::uint32_t, Mark> marks;
  std::string_view rest = text;
  if (take_until(rest, '_') != version) refuse(text, "is a position from a newer fanhub");
  while (!rest.empty()) {
    std::string_view part = take_until(rest, '_');
    const auto stream = parse_number<std::uint32_t>(take_until(part, '.'));
    const auto mark = parse_mark(part);
    if (!stream || !mark) refuse(text, "is a damaged position");
    marks[*stream] = *mark;
  }
  Start start(streams.size());
  for (std::size_t i = 0; i < streams.size(); ++i) {
    if (const auto found = marks.find(checksum(streams[i])); found != marks.end()) {
      start[i] = found->second;
    }
  }
  if (start == Start(streams.size())) refuse(text, "is a position in another stream");
  return start;
}

std::optional<std::uint64_t> parse_moment(std::string_view text, std::uint64_t now_ms) {
  if (const auto ms = parse_number<std::uint64_t>(text)) return ms;
  constexpr std::string_view units = "smhd";
  constexpr std::array<double, 4> unit_ms{1e3, 60e3, 3600e3, 86400e3};
  const std::size_t unit = text.empty() ? std::string_view::npos : units.find(text.back());
  if (unit == std::string_view::npos) return std::nullopt;
  const double age = parse_number<double>(text.substr(0, text.size() - 1)).value_or(-1);
  if (!(age >= 0)) return std::nullopt;
  return now_ms -
         static_cast<std::uint64_t>(std::min(age * unit_ms[unit], static_cast<double>(now_ms)));
}

}  // namespace

void append_mark(std::string& text, const Mark& mark) {
  EntryId::Digits digits;
  text += mark.id.text(digits);
  text += '.';
  text += basis_letters[static_cast<std::size_t>(mark.basis)];
  if (mark.counted()) append_number(text, static_cast<std::uint64_t>(mark.count));
}

std::string position_stem(const Position& position, std::size_t stream,
                          std::span<const std::string> streams) {
  std::string text(version);
  for (std::size_t i = 0; i < position.size(); ++i) {
    if (i == stream) continue;
    append_stream(text, streams[i]);
    append_mark(text, position[i]);
  }
  if (stream < streams.size()) append_stream(text, streams[stream]);
  return text;
}

std::string position_text(const Position& position, std::span<const std::string> streams) {
  return position_stem(position, streams.size(), streams);
}

Start parse_since(std::string_view text, std::span<const std::string> streams,
                  std::uint64_t now_ms) {
  if (streams.empty()) refuse(text, "needs Redis: a memory:// hub keeps no history");
  if (text.starts_with('p') && text.find('_') != std::string_view::npos) {
    return parse_position(text, streams);
  }
  Mark mark;
  if (text == "0" || text == "0-0") {
    mark.basis = Mark::Basis::oldest;
  } else if (const auto id = EntryId::parse(text)) {
    // An id is from one stream. To the others it can only mean its time.
    mark = {.id = *id, .basis = streams.size() == 1 ? Mark::Basis::given : Mark::Basis::time};
  } else if (text.size() == 10 && parse_number<std::uint64_t>(text)) {
    refuse(text, "looks like seconds since 1970; give milliseconds");
  } else if (const auto ms = parse_moment(text, now_ms)) {
    mark = {.id = EntryId{.ms = *ms}.previous(), .basis = Mark::Basis::time};
  } else {
    refuse(text, R"(is not a position, an entry id, "0", a time in ms or an age such as "30s")");
  }
  Start start(streams.size(), mark);
  return start;
}

}  // namespace fanhub
