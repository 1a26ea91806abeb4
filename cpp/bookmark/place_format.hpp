#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "position/position.hpp"

/// The fields of a group's hash of places. docs/bookmarks.md gives the format, which must stay
/// readable.
namespace fanhub::place_format {

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

enum class State : std::uint8_t {
  at,    ///< The reader stands at its own mark.
  live,  ///< It stands at its hub's mark, so it need not be written each time that moves.
  left,  ///< It has ended, at its own mark.
};

struct Reader {
  Mark mark;
  Time time;
  State state = State::at;
};

/// A hub that has readers writes this as a sign of life.
struct Heartbeat {
  Mark mark;
  Time time;
  std::string process;
};

/// What a field's name says. It borrows its text.
struct Name {
  enum class Kind : std::uint8_t { reader, heartbeat, cover };

  Kind kind;
  std::string_view hub;
  /// Empty for a heartbeat.
  std::string_view identity;
};

std::string reader_name(std::string_view hub, std::uint64_t number, std::string_view identity);
std::string heartbeat_name(std::string_view hub);
/// A cover says since when a successor has stood in for the reader of this name.
std::string cover_name(std::string_view reader);
std::optional<Name> parse_name(std::string_view name);

std::string text(const Reader& reader, const std::string& stream);
std::string text(const Heartbeat& heartbeat, const std::string& stream);
std::string text(Time cover);

/// These answer with nothing for a value that is damaged, or of another version.
std::optional<Reader> parse_reader(std::string_view text, const std::string& stream);
std::optional<Heartbeat> parse_heartbeat(std::string_view text, const std::string& stream);
std::optional<Time> parse_cover(std::string_view text);

}  // namespace fanhub::place_format
