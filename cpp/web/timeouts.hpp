#pragma once

#include <algorithm>
#include <chrono>

namespace fanhub::web {

struct Timeouts {
  std::chrono::duration<double> ping;
  /// For a peer that is silent, or accepts no bytes.
  std::chrono::duration<double> peer;
  std::chrono::duration<double> handshake;

  /// All three follow from the one that users set.
  static Timeouts from_ping(std::chrono::duration<double> ping) {
    return {.ping = ping,
            .peer = 2 * ping,
            .handshake = std::min(2 * ping, std::chrono::duration<double>(10))};
  }
};

}  // namespace fanhub::web
