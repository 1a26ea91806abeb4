#pragma once

#include <array>
#include <utility>

#include "os/asio.hpp"

namespace fanhub {

/// Reads and drops all that the peer sends, then calls `done(ErrorCode())`.
template <class Done>
void discard_input(Socket& socket, Done done) {
  // Nobody reads it, so all of a thread's sockets can share it.
  thread_local std::array<char, 4096> sink;
  socket.async_read_some(asio::buffer(sink), [&socket, done = std::move(done)](
                                                 const ErrorCode& end, std::size_t) mutable {
    if (end) {
      done(ErrorCode());
    } else {
      discard_input(socket, std::move(done));
    }
  });
}

}  // namespace fanhub
