#include "server/ws/deflate.hpp"

#include <zlib.h>

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <chrono>
#include <new>
#include <utility>

namespace fanhub {
namespace {

// A record has to repeat itself to shrink, and short ones hardly do.
constexpr std::size_t min_bytes = 96;
// zlib clears its hash table for each message, so a small one is quicker.
constexpr int memory_level = 5;

constexpr std::size_t stored_header_bytes = 5;
constexpr std::size_t max_stored_bytes = 0xFFFF;

/// Compressing is a client's choice, and any message may go without it. So it gets at most half of
/// the thread's time, and at most 40 ms at a stretch.
class TimeAllowance {
 public:
  using Clock = std::chrono::steady_clock;

  /// Returns false if a message of this size might take too long. Otherwise `stop` must follow.
  bool start(std::size_t bytes) {
    using namespace std::chrono_literals;
    const auto now = Clock::now();
    left_ = std::min<Clock::duration>(left_ + (now - std::exchange(since_, now)), 40ms);
    return left_ > 20ns * static_cast<std::int64_t>(bytes);
  }
  void stop() {
    const auto now = Clock::now();
    left_ -= now - std::exchange(since_, now);
  }

 private:
  Clock::duration left_{};
  Clock::time_point since_;
};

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
  TimeAllowance allowance;
};

}  // namespace

bool compress_message(Bytes& out, std::size_t start, std::size_t& tail) {
  const std::size_t size = out.size() - start;
  if (size < min_bytes) return false;
  thread_local Deflater deflater;
  if (!deflater.allowance.start(size)) return false;
  z_stream& stream = deflater.stream;
  deflateReset(&stream);
  deflater.output.clear();
  stream.next_in = reinterpret_cast<Bytef*>(out.data() + start);
  stream.next_out = reinterpret_cast<Bytef*>(deflater.output.extend(size));
  stream.avail_out = static_cast<uInt>(size);
  // A full flush ends on a byte's boundary, and nothing after it refers back across it.
  const auto compress = [&](std::size_t bytes, int flush) {
    stream.avail_in = static_cast<uInt>(bytes);
    return deflate(&stream, flush) == Z_OK && stream.avail_out > 0;
  };
  bool shrank = compress(size - tail, tail > 0 ? Z_FULL_FLUSH : Z_SYNC_FLUSH);
  const std::size_t head = stream.total_out;
  shrank = shrank && (tail == 0 || compress(tail, Z_SYNC_FLUSH));
  deflater.allowance.stop();
  if (!shrank) return false;

  // RFC 7692 leaves out the last four bytes of a flush, which are always the same.
  const std::size_t compressed = stream.total_out - 4;
  if (tail > 0) tail = compressed - head;
  out.truncate(start);
  out.append(deflater.output.view().substr(0, compressed));
  return true;
}

void append_stored(Bytes& out, std::string_view text) {
  for (std::size_t at = 0; at < text.size(); at += max_stored_bytes) {
    const std::string_view block = text.substr(at, max_stored_bytes);
    auto* const header = reinterpret_cast<unsigned char*>(out.extend(stored_header_bytes));
    header[0] = 0;
    boost::endian::store_little_u16(header + 1, static_cast<std::uint16_t>(block.size()));
    boost::endian::store_little_u16(header + 3, static_cast<std::uint16_t>(~block.size()));
    out.append(block);
  }
}

std::size_t stored_size(std::string_view text) {
  return text.size() +
         ((text.size() + max_stored_bytes - 1) / max_stored_bytes * stored_header_bytes);
}

}  // namespace fanhub
