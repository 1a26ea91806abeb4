#pragma once

#include <boost/asio/post.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/role.hpp>
#include <functional>
#include <string_view>
#include <utility>

#include "net/discard.hpp"
#include "server/outbox.hpp"
#include "server/ws/message_boundary.hpp"

namespace fanhub {

/// The layer under Beast's WebSocket stream. Each of Beast's writes joins the outbox whole, so
/// that its frames can never land inside one of ours.
class OutboxStream {
 public:
  using executor_type = Executor;

  /// `try_idle` is called when Beast asks for more between two messages. If it returns true, that
  /// read is dropped, and the stream must not be used again.
  OutboxStream(Outbox& outbox, std::function<bool()> try_idle)
      : outbox_(outbox), try_idle_(std::move(try_idle)) {}

  /// For a socket that was idle: these bytes are read first, and nothing is written before that.
  void resume_with(std::string_view received) { received_ = received; }

  executor_type get_executor() { return outbox_.socket().get_executor(); }

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    if (received_.empty() && boundary_.reached() && try_idle_()) return;
    const asio::mutable_buffer buffer = boost::beast::buffers_front(buffers);
    auto on_read = [this, buffer, handler = std::forward<Handler>(handler)](
                       const ErrorCode& error, std::size_t size) mutable {
      boundary_.pass({static_cast<const char*>(buffer.data()), size});
      handler(error, size);
    };
    if (received_.empty()) {
      outbox_.socket().async_read_some(buffer, std::move(on_read));
      return;
    }
    const std::size_t size = asio::buffer_copy(buffer, asio::buffer(received_));
    received_.remove_prefix(size);
    asio::post(get_executor(),
               boost::beast::bind_front_handler(std::move(on_read), ErrorCode(), size));
  }

  template <class Buffers, class Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    const std::string bytes = boost::beast::buffers_to_string(buffers);
    if (received_.empty() && !outbox_.closed()) outbox_.send_control(bytes);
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
  std::function<bool()> try_idle_;
  std::string_view received_;
  MessageBoundary boundary_;
};

}  // namespace fanhub
