#pragma once

#include <boost/asio/post.hpp>
#include <boost/beast/core/bind_handler.hpp>
#include <boost/beast/core/buffers_prefix.hpp>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "net/tls_session.hpp"
#include "os/asio.hpp"

namespace fanhub {

/// A client's socket, with or without TLS. Writes happen at once and never block.
class ClientSocket {
 public:
  using executor_type = Executor;
  static constexpr std::size_t max_pieces = 256;

  /// `certificate` is null for a plain socket.
  ClientSocket(Socket socket, const Certificate* certificate);

  executor_type get_executor() { return socket_.get_executor(); }
  [[nodiscard]] Socket& plain() { return socket_; }
  [[nodiscard]] bool is_open() const { return socket_.is_open(); }

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    if (tls_) {
      read_secure(boost::beast::buffers_front(buffers), std::forward<Handler>(handler));
    } else {
      socket_.async_read_some(buffers, std::forward<Handler>(handler));
    }
  }

  /// Returns how many bytes were taken, or nothing if the connection has broken.
  std::optional<std::size_t> write(std::span<const std::string_view> pieces);
  /// Whether bytes that TLS has taken are still unsent. Any `write` sends them, even an empty one.
  [[nodiscard]] bool backed_up() const { return tls_ && !tls_->output.empty(); }
  /// Ends the sending half.
  void finish();

 private:
  struct Read {
    /// What to wait for before trying again, if the read is not over.
    std::optional<Socket::wait_type> wait{};
    ErrorCode error{};
    std::size_t size = 0;
  };

  template <class Handler>
  void read_secure(asio::mutable_buffer buffer, Handler handler) {
    const Read read = decrypt(buffer);
    if (!read.wait) {
      asio::post(get_executor(),
                 boost::beast::bind_front_handler(std::move(handler), read.error, read.size));
      return;
    }
    socket_.async_wait(*read.wait,
                       [this, buffer, handler = std::move(handler)](const ErrorCode&) mutable {
                         read_secure(buffer, std::move(handler));
                       });
  }

  Read decrypt(asio::mutable_buffer buffer);
  std::optional<std::size_t> encrypt(std::span<const std::string_view> pieces);
  /// Returns false if the connection has broken.
  bool send_output();
  std::optional<std::size_t> send(std::span<const std::string_view> pieces);

  Socket socket_;
  std::unique_ptr<TlsSession> tls_;
};

}  // namespace fanhub
