#include "server/ws/frames.hpp"

#include <boost/endian/conversion.hpp>
#include <cstring>

#include "protocol/messages.hpp"
#include "server/ws/deflate.hpp"

namespace fanhub {
namespace {

/// Leaves room for the shortest header, and moves the payload if it turns out to need more.
template <class WritePayload>
void frame(Bytes& out, Opcode opcode, bool compressed, WritePayload write_payload) {
  const std::size_t start = out.size();
  *out.extend(2) = static_cast<char>(opcode);
  write_payload();
  constexpr char compressed_bit = 0x40;
  if (compressed && compress_tail(out, start + 2)) out.data()[start] |= compressed_bit;
  const std::size_t size = out.size() - start - 2;
  if (size < 126) {
    out.data()[start + 1] = static_cast<char>(size);
    return;
  }
  const std::size_t extra = size <= 0xFFFF ? 2 : 8;
  out.extend(extra);
  auto* const length = reinterpret_cast<unsigned char*>(out.data() + start + 1);
  std::memmove(length + 1 + extra, length + 1, size);
  if (extra == 2) {
    *length = 126;
    boost::endian::store_big_u16(length + 1, static_cast<std::uint16_t>(size));
  } else {
    *length = 127;
    boost::endian::store_big_u64(length + 1, size);
  }
}

template <bool Compressed>
void bare_frame(Bytes& out, const Record& record) {
  frame(out, Opcode::text, Compressed, [&] { write_bare(out, record); });
}

template <bool Compressed>
void event_frame(Bytes& out, const Record& record, std::string_view position) {
  frame(out, Opcode::text, Compressed, [&] { write_event(out, record, position); });
}

}  // namespace

void write_frame(Bytes& out, Opcode opcode, std::string_view payload) {
  frame(out, opcode, false, [&] { out.append(payload); });
}

Format bare_frames(bool compressed) { return compressed ? bare_frame<true> : bare_frame<false>; }

Format event_frames(bool compressed) { return compressed ? event_frame<true> : event_frame<false>; }

}  // namespace fanhub
