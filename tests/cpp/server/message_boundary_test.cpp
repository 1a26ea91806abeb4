#include "server/ws/message_boundary.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>
#include <string>

namespace fanhub::testing {
namespace {

void add_client_frame(std::string& out, unsigned first, std::size_t size) {
  const unsigned long_bytes = size <= 0xFFFF ? 2 : 8;
  out += static_cast<char>(first);
  if (size < 126) {
    out += static_cast<char>(0x80U | size);
  } else {
    out += long_bytes == 2 ? '\xfe' : '\xff';
    for (unsigned i = long_bytes; i-- > 0;) out += static_cast<char>(size >> (8 * i));
  }
  out.append(4 + size, '\x81');
}

TEST(MessageBoundary, IsReachedExactlyBetweenMessagesHoweverTheBytesAreCut) {
  constexpr std::array<std::size_t, 7> sizes{0, 1, 125, 126, 127, 0xFFFF, 0x10000};
  constexpr unsigned ping = 0x89;
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string bytes;
    std::set<std::size_t> boundaries;
    bool inside = false;
    for (int frame = 0; frame < 6; ++frame) {
      if (random() % 3 == 0) {
        add_client_frame(bytes, ping, random() % 3);
      } else {
        const bool last = random() % 2 == 0;
        add_client_frame(bytes, (last ? 0x80U : 0U) | (inside ? 0U : 1U),
                         sizes.at(random() % sizes.size()));
        inside = !last;
      }
      if (!inside) boundaries.insert(bytes.size());
    }
    MessageBoundary boundary;
    for (std::size_t at = 0; at < bytes.size();) {
      const std::string_view piece = std::string_view(bytes).substr(at, 1 + (random() % 40));
      boundary.pass(piece);
      at += piece.size();
      ASSERT_EQ(boundary.reached(), boundaries.contains(at)) << "round " << round << " at " << at;
    }
  }
}

}  // namespace
}  // namespace fanhub::testing
