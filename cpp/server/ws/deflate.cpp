#include "server/ws/deflate.hpp"

#include <zlib.h>

#include <new>

namespace fanhub {
namespace {

// A record has to repeat itself to shrink, and short ones hardly do.
constexpr std::size_t min_bytes = 96;
// zlib clears its hash table for each message, so a small one is quicker.
constexpr int memory_level = 5;

struct Deflater {
  Deflater() {
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, -MAX_WBITS, memory_level,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater() { deflateEnd(&stream); }

  z_stream stream{};
  Bytes output;
};

}  // namespace

bool compress_tail(Bytes& out, std::size_t start) {
  const std::size_t size = out.size() - start;
  if (size < min_bytes) return false;
  thread_local Deflater deflater;
  z_stream& stream = deflater.stream;
  deflateReset(&stream);
  deflater.output.clear();
  stream.next_in = reinterpret_cast<Bytef*>(out.data() + start);
  stream.next_out = reinterpret_cast<Bytef*>(deflater.output.extend(size));
  stream.avail_in = stream.avail_out = static_cast<uInt>(size);
  if (deflate(&stream, Z_SYNC_FLUSH) != Z_OK || stream.avail_out == 0) return false;
  // RFC 7692 leaves out the last four bytes of a flush, which are always the same.
  out.truncate(start);
  out.append(deflater.output.view().substr(0, size - stream.avail_out - 4));
  return true;
}

}  // namespace fanhub
