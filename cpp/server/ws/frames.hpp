#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.hpp"
#include "protocol/messages.hpp"

namespace fanhub {

/// The first byte of a whole, final WebSocket frame.
enum class Opcode : std::uint8_t { text = 0x81, binary = 0x82, close = 0x88, ping = 0x89 };

/// Appends a frame as a server sends it.
void write_frame(Bytes& out, Opcode opcode, std::string_view payload);
/// The Formats of `/ws/data` and `/ws`: a text frame for each record.
Format bare_frames(bool compressed);
EventFormats event_frames(bool compressed);

}  // namespace fanhub
