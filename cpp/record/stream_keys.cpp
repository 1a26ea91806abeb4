#include "record/stream_keys.hpp"

#include <boost/crc.hpp>

#include "record/quote.hpp"

namespace fanhub {

StreamTag tag_of(std::string_view key) {
  constexpr std::uint64_t ones = ~std::uint64_t{0};
  boost::crc_optimal<64, 0x42F0E1EBA9EA3693, ones, ones, true, true> crc64_xz;
  crc64_xz.process_bytes(key.data(), key.size());
  // So many bits fit the eight digits that a position has for them.
  return crc64_xz.checksum() & ((StreamTag{1} << 47U) - 1);
}

std::string hint_at_prefix(std::string_view key) {
  const std::size_t star = key.find('*');
  if (star == std::string_view::npos) return {};
  const std::string start = quote(key.substr(0, star));
  return ". A key is no pattern: for all streams that start so, give stream=fanhub.Prefix(" +
         start + ") or --stream-prefix " + start;
}

std::string describe_no_stream(std::string_view prefix, std::string_view where) {
  return "no stream starts with " + quote(prefix) +
         (prefix.contains('*') ? " (a prefix is plain text, so leave out the *) " : " ") +
         std::string(where);
}

std::string describe_too_many(std::string_view prefix) {
  return "more than " + std::to_string(max_streams) + " streams start with " + quote(prefix) +
         ", which is the most that a hub reads; give longer prefixes to several hubs";
}

}  // namespace fanhub
