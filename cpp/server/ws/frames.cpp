#include "server/ws/frames.hpp"

#include <boost/endian/conversion.hpp>
#include <cstring>

#include "server/ws/deflate.hpp"

namespace fanhub {
namespace {

constexpr char compressed_bit = 0x40;
constexpr unsigned char two_byte_length = 126;
constexpr unsigned char eight_byte_length = 127;

/// How many bytes a header needs beyond its first two.
std::size_t extra_length_bytes(std::size_t payload) {
  if (payload < two_byte_length) return 0;
  return payload <= 0xFFFF ? 2 : 8;
}

/// Fills in a header from its second byte on.
void store_length(char* header, std::size_t payload) {
  auto* const length = reinterpret_cast<unsigned char*>(header + 1);
  const std::size_t extra = extra_length_bytes(payload);
  if (extra == 0) {
    *length = static_cast<unsigned char>(payload);
  } else if (extra == 2) {
    *length = two_byte_length;
    boost::endian::store_big_u16(length + 1, static_cast<std::uint16_t>(payload));
  } else {
    *length = eight_byte_length;
    boost::endian::store_big_u64(length + 1, payload);
  }
}

/// Leaves room for the shortest header, and moves the payload if it turns out to need more.
/// `write_payload` returns the size of the tail that a prefix will be spliced in before, or 0.
/// This returns that size as it is in the frame.
template <class WritePayload>
std::size_t frame(Bytes& out, Opcode opcode, bool compressed, WritePayload write_payload) {
  const std::size_t start = out.size();
  *out.extend(2) = static_cast<char>(opcode);
  std::size_t tail = write_payload();
  if (compressed && compress_message(out, start + 2, tail)) out.data()[start] |= compressed_bit;
  const std::size_t size = out.size() - start - 2;
  if (const std::size_t extra = extra_length_bytes(size); extra > 0) {
    out.extend(extra);
    std::memmove(out.data() + start + 2 + extra, out.data() + start + 2, size);
  }
  store_length(out.data() + start, size);
  return tail;
}

void splice_frame(Bytes& out, std::string_view head, std::string_view prefix, std::size_t tail) {
  const char first_byte = head[0];
  const bool compressed = (first_byte & compressed_bit) != 0;
  head.remove_prefix(head[1] == eight_byte_length ? 10 : head[1] == two_byte_length ? 4 : 2);
  const std::size_t size = head.size() + (compressed ? stored_size(prefix) : prefix.size()) + tail;
  char* const header = out.extend(2 + extra_length_bytes(size));
  *header = first_byte;
  store_length(header, size);
  out.append(head);
  if (compressed) {
    append_stored(out, prefix);
  } else {
    out.append(prefix);
  }
}

template <bool Compressed>
void bare_frame(Bytes& out, const Record& record) {
  frame(out, Opcode::text, Compressed, [&] {
    write_bare(out, record);
    return std::size_t{0};
  });
}

template <bool Compressed, bool Timed>
std::size_t event_frame(Bytes& out, const Record& record, RecordPosition position) {
  return frame(out, Opcode::text, Compressed, [&] {
    const std::size_t tail = write_event<Timed>(out, record, position);
    return position.lacks_prefix ? tail : 0;
  });
}

}  // namespace

void write_frame(Bytes& out, Opcode opcode, std::string_view payload) {
  frame(out, opcode, false, [&] {
    out.append(payload);
    return std::size_t{0};
  });
}

Format bare_frames(bool compressed) { return compressed ? bare_frame<true> : bare_frame<false>; }

EventFormats event_frames(bool compressed) {
  return {
      .plain = {compressed ? event_frame<true, false> : event_frame<false, false>, splice_frame},
      .timed = {compressed ? event_frame<true, true> : event_frame<false, true>, splice_frame}};
}

}  // namespace fanhub
