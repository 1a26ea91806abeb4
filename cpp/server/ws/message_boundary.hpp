#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace fanhub {

/// Tells whether a client's bytes so far end between two messages. It only counts; Beast checks.
class MessageBoundary {
 public:
  [[nodiscard]] bool reached() const { return part_ == Part::opcode && !fragmented_; }

  void pass(std::string_view bytes) {
    while (!bytes.empty()) {
      if (part_ == Part::rest) {
        const std::uint64_t count = std::min<std::uint64_t>(left_, bytes.size());
        bytes.remove_prefix(count);
        left_ -= count;
        if (left_ == 0) part_ = Part::opcode;
      } else {
        pass_header(static_cast<std::uint8_t>(bytes.front()));
        bytes.remove_prefix(1);
      }
    }
  }

 private:
  /// The rest of a frame is its mask and its payload.
  enum class Part : std::uint8_t { opcode, length, long_length, rest };

  void pass_header(std::uint8_t byte) {
    constexpr std::uint8_t final_bit = 0x80;
    constexpr std::uint8_t control_bit = 0x08;
    constexpr std::uint64_t mask_bytes = 4;
    if (part_ == Part::opcode) {
      if ((byte & control_bit) == 0) fragmented_ = (byte & final_bit) == 0;
      part_ = Part::length;
      return;
    }
    if (part_ == Part::long_length) {
      left_ = (left_ << 8U) | byte;
      --length_bytes_;
    } else if (left_ = byte & 0x7FU; left_ >= 126) {
      length_bytes_ = left_ == 126 ? 2 : 8;
      left_ = 0;
    }
    part_ = length_bytes_ > 0 ? Part::long_length : Part::rest;
    if (part_ == Part::rest) left_ += mask_bytes;
  }

  std::uint64_t left_ = 0;
  Part part_ = Part::opcode;
  std::uint8_t length_bytes_ = 0;
  bool fragmented_ = false;
};

}  // namespace fanhub
