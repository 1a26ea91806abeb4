#pragma once

#include <algorithm>
#include <chrono>

namespace fanhub {

struct Timeouts {
  std::chrono::duration<double> ping;
  /// For a peer that is silent, or accepts no bytes.
  std::chrono::duration<double> peer;
  std::chrono::duration<double> handshake;
  /// Between the positions that a client is told.
  std::chrono::duration<double> position;

  /// All follow from the one that users set.
  static Timeouts from_ping(std::chrono::duration<double> ping) {
    return {.ping = ping,
            .peer = 2 * ping,
            .handshake = std::min(2 * ping, std::chrono::duration<double>(10)),
            .position = std::min(ping, std::chrono::duration<double>(5))};
  }
};

}  // namespace fanhub
