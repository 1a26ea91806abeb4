#include "bookmark/place_format.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"

namespace fanhub::place_format {
namespace {

constexpr std::string_view version = "1";
// In the order of State.
constexpr std::array<std::string_view, 3> state_words{"at", "live", "left"};

std::optional<Time> take_time(std::string_view& text) {
  if (take_until(text, ' ') != version) return std::nullopt;
  const auto ms = parse_number<std::int64_t>(take_until(text, ' '));
  if (!ms || *ms < 0) return std::nullopt;
  return Time(std::chrono::milliseconds(*ms));
}

std::optional<Mark> take_mark(std::string_view& text, const std::string& stream) {
  const std::string_view position = take_until(text, ' ');
  if (!position.starts_with('p')) return std::nullopt;
  try {
    return parse_position(position).in(stream);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string join(Time time, const Mark& mark, const std::string& stream, std::string_view last) {
  return (text(time) + ' ' + position_text({{tag_of(stream), mark}}) + ' ').append(last);
}

}  // namespace

std::string reader_name(std::string_view hub, std::uint64_t number, std::string_view identity) {
  return ("reader " + std::string(hub) + ' ' + std::to_string(number) + ' ').append(identity);
}

std::string heartbeat_name(std::string_view hub) { return "hub " + std::string(hub); }

std::string cover_name(std::string_view reader) {
  take_until(reader, ' ');
  return "cover " + std::string(reader);
}

std::optional<Name> parse_name(std::string_view name) {
  const std::string_view kind = take_until(name, ' ');
  const std::string_view hub = take_until(name, ' ');
  if (kind == "hub") return Name{.kind = Name::Kind::heartbeat, .hub = hub, .identity = {}};
  take_until(name, ' ');
  if (name.empty() || (kind != "reader" && kind != "cover")) return std::nullopt;
  return Name{.kind = kind == "reader" ? Name::Kind::reader : Name::Kind::cover,
              .hub = hub,
              .identity = name};
}

std::string text(const Reader& reader, const std::string& stream) {
  return join(reader.time, reader.mark, stream,
              state_words.at(static_cast<std::size_t>(reader.state)));
}

std::string text(const Heartbeat& heartbeat, const std::string& stream) {
  return join(heartbeat.time, heartbeat.mark, stream, heartbeat.process);
}

std::string text(Time cover) {
  return std::string(version) + ' ' + std::to_string(cover.time_since_epoch().count());
}

std::optional<Reader> parse_reader(std::string_view text, const std::string& stream) {
  const auto time = take_time(text);
  const auto mark = take_mark(text, stream);
  const auto* const word = std::ranges::find(state_words, text);
  if (!time || !mark || word == state_words.end()) return std::nullopt;
  return Reader{
      .mark = *mark, .time = *time, .state = static_cast<State>(word - state_words.begin())};
}

std::optional<Heartbeat> parse_heartbeat(std::string_view text, const std::string& stream) {
  const auto time = take_time(text);
  const auto mark = take_mark(text, stream);
  if (!time || !mark) return std::nullopt;
  return Heartbeat{.mark = *mark, .time = *time, .process = std::string(text)};
}

std::optional<Time> parse_cover(std::string_view text) { return take_time(text); }

}  // namespace fanhub::place_format
