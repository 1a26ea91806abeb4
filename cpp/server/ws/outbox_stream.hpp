#pragma once

#include <boost/asio/post.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/role.hpp>
#include <utility>

#include "net/discard.hpp"
#include "server/outbox.hpp"

namespace fanhub {

/// The layer under Beast's WebSocket stream. Each of Beast's writes joins the outbox whole, so
/// that its frames can never land inside one of ours.
class OutboxStream {
 public:
  using executor_type = Executor;

  explicit OutboxStream(Outbox& outbox) : outbox_(outbox) {}

  executor_type get_executor() { return outbox_.socket().get_executor(); }

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    outbox_.socket().async_read_some(buffers, std::forward<Handler>(handler));
  }

  template <class Buffers, class Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    const std::string bytes = boost::beast::buffers_to_string(buffers);
    outbox_.send_control(bytes);
    asio::post(get_executor(), boost::beast::bind_front_handler(std::forward<Handler>(handler),
                                                                ErrorCode(), bytes.size()));
  }

  /// Flushes, ends the sending half, and reads until the peer ends its own. Closing any sooner
  /// could reset the connection before the peer has read the close frame.
  template <class Handler>
  friend void async_teardown(boost::beast::role_type /*role*/, OutboxStream& stream,
                             Handler&& handler) {
    stream.outbox_.finish();
    discard_input(stream.outbox_.socket().plain(), std::forward<Handler>(handler));
  }

  friend void beast_close_socket(OutboxStream& stream) { stream.outbox_.abort(); }

 private:
  Outbox& outbox_;
};

}  // namespace fanhub
