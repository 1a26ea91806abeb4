#include "web/server.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <cerrno>
#include <utility>

#include "base/error.hpp"
#include "web/session.hpp"

namespace fanhub::web {

Server::Server(const Executor& executor, Site site, Timeouts timeouts, Log& log)
    : acceptor_(executor),
      site_(std::move(site)),
      peers_(executor, timeouts),
      pause_(executor),
      log_(log) {}

std::uint16_t Server::listen(const std::string& ip, std::uint16_t port) {
  try {
    asio::ip::tcp::endpoint endpoint(asio::ip::make_address(ip), port);
    site_.on_loopback = endpoint.address().is_loopback();
    if (!site_.on_loopback && !site_.is_public) {
      throw Error(Fault::invalid_value,
                  "listening on " + ip +
                      " lets anyone who can reach it read every topic; to allow that, set public");
    }
    protocol_ = endpoint.protocol();
    if (const ErrorCode error = open_private(acceptor_, protocol_)) {
      throw boost::system::system_error(error);
    }
    acceptor_.set_option(asio::socket_base::reuse_address(true));
    acceptor_.non_blocking(true);
    acceptor_.bind(endpoint);
    acceptor_.listen();
    auto size = static_cast<socklen_t>(endpoint.capacity());
    ::getsockname(acceptor_.native_handle(), endpoint.data(), &size);
    await_clients();
    return endpoint.port();
  } catch (const boost::system::system_error& error) {
    throw Error(Fault::listen, "cannot listen on " + ip + " port " + std::to_string(port) + ": " +
                                   error.code().message());
  }
}

void Server::adopt(Descriptor socket, Upgrade upgrade) {
  // Asio uses the protocol only to name endpoints, so it does not matter if this is a Unix socket.
  start_session(Socket(acceptor_.get_executor(), protocol_, socket.release()), std::move(upgrade),
                site_.hub, peers_);
}

void Server::close(std::function<void()> on_closed) {
  hang_up(acceptor_);
  pause_.cancel();
  peers_.close([self = shared_from_this(), on_closed = std::move(on_closed)] { on_closed(); });
}

void Server::await_clients() {
  acceptor_.async_wait(Socket::wait_read,
                       [self = shared_from_this()](const ErrorCode&) { self->accept_clients(); });
}

// Asio's own accept would leave the descriptor open to programs that this process starts.
void Server::accept_clients() {
  // A crowd is let in by turns, so that records keep flowing meanwhile.
  constexpr int per_turn = 64;
  for (int i = 0; i < per_turn && acceptor_.is_open(); ++i) {
    const int descriptor =
        ::accept4(acceptor_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (descriptor >= 0) {
      start_exchange(Socket(acceptor_.get_executor(), protocol_, descriptor), site_, peers_);
    } else if (errno == EAGAIN) {
      break;
    } else if (errno != ECONNABORTED) {
      // Out of descriptors or memory. The client stays queued, so trying again at once would spin.
      log_.write(Level::error, "accept", [error = ErrorCode(errno, asio::error::system_category)] {
        return "cannot accept a connection: " + error.message() + "; retrying";
      });
      after(pause_, std::chrono::milliseconds(100),
            [self = shared_from_this()] { self->accept_clients(); });
      return;
    }
  }
  if (acceptor_.is_open()) await_clients();
}

}  // namespace fanhub::web
