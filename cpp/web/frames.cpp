#include "web/frames.hpp"

#include <boost/endian/conversion.hpp>
#include <cstring>

#include "record/json_writer.hpp"

namespace fanhub::web {
namespace {

/// Leaves room for the shortest header, and moves the payload if it turns out to need more.
template <class WritePayload>
void frame(Bytes& out, Opcode opcode, WritePayload write_payload) {
  const std::size_t start = out.size();
  *out.extend(2) = static_cast<char>(opcode);
  write_payload();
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

}  // namespace

void write_frame(Bytes& out, Opcode opcode, std::string_view payload) {
  frame(out, opcode, [&] { out.append(payload); });
}

void write_data_frame(Bytes& out, const Record& record) {
  frame(out, Opcode::text, [&] { write_json(out, record.fields); });
}

}  // namespace fanhub::web
