#pragma once

#include <sys/socket.h>

#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <chrono>

#include "os/clock.hpp"
#include "os/system_calls.hpp"

namespace fanhub {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

// Naming the executor keeps Asio from erasing its type in every socket and operation.
using Executor = asio::io_context::executor_type;
/// TCP or Unix.
using SocketProtocol = asio::generic::stream_protocol;
using Socket = asio::basic_stream_socket<SocketProtocol, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

template <class Action>
void after(Timer& timer, std::chrono::duration<double> delay, Action action) {
  timer.expires_after(std::chrono::duration_cast<Clock::duration>(delay));
  timer.async_wait([action = std::move(action)](const ErrorCode& cancelled) mutable {
    if (!cancelled) action();
  });
}

/// Opens a socket or an acceptor that programs started by this process do not inherit.
template <class Handle>
ErrorCode open_private(Handle& handle, const SocketProtocol& protocol) {
  const int descriptor = open_stream_socket(protocol.family());
  ErrorCode error(descriptor < 0 ? errno : 0, boost::system::system_category());
  if (!error) handle.assign(protocol, descriptor);
  return error;
}

/// Closes it for the peer too, even if a forked child still holds a copy of the descriptor.
template <class Handle>
void hang_up(Handle& handle) {
  if (!handle.is_open()) return;
  ::shutdown(handle.native_handle(), SHUT_RDWR);
  ErrorCode ignored;
  std::ignore = handle.close(ignored);
}

}  // namespace fanhub
