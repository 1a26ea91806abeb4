#include "server/server.hpp"

#include <cerrno>
#include <utility>

#include "server/http/http_connection.hpp"
#include "server/ws/websocket_connection.hpp"

namespace fanhub {
namespace {

// Beyond max_connections, so that a full server can still say so, and answer its operators.
constexpr std::size_t spare_connections = 1024;

// Asio uses it only to name endpoints, so it does not matter that a socket may be of another kind.
SocketProtocol any_protocol() { return {AF_INET, 0}; }

}  // namespace

Server::Server(const Executor& executor, Hub& hub, const OriginPolicy& origin_policy,
               const Health& health, Timeouts timeouts, Log& log)
    : hub_(hub),
      origin_policy_(origin_policy),
      health_(health),
      log_(log),
      acceptor_(executor),
      peers_(executor, timeouts, log),
      pause_(executor),
      posting_(executor) {}

void Server::configure(ServerConfig config) {
  config_ = std::move(config);
  if (config_.auth_requests) pending_auth_.emplace(config_.auth_requests);
  pending_queries_ = PendingQueries(config_.query_requests);
}

void Server::require_open() const {
  if (peers_.closing()) throw Error(Fault::closed, "the server is closed");
}

void Server::listen(Descriptor socket) {
  require_open();
  acceptor_.assign(any_protocol(), socket.release());
  acceptor_.non_blocking(true);
  await_clients();
  keep_posting();
}

void Server::relay(Descriptor socket, std::shared_ptr<RelayedRequest> request) {
  require_open();
  start_http_connection({wrap(socket.release()), nullptr}, *this, std::move(request));
}

void Server::adopt(Descriptor socket, Upgrade upgrade) {
  require_open();
  start_websocket({wrap(socket.release()), nullptr}, std::move(upgrade), hub_, health_, peers_);
}

Socket Server::wrap(int descriptor) {
  Socket socket(acceptor_.get_executor());
  ErrorCode error;
  std::ignore = socket.assign(any_protocol(), descriptor, error);
  if (!error) return socket;
  ::close(descriptor);
  throw Error(Fault::connection, "cannot watch a socket: " + error.message());
}

void Server::close(std::function<void()> on_closed) {
  // A worker's socket is its supervisor's, and keeps clients waiting for the next worker.
  ErrorCode ignored;
  if (config_.shared_metrics && config_.shared_metrics->workers() > 1)
    std::ignore = acceptor_.close(ignored);
  hang_up(acceptor_);
  pause_.cancel();
  posting_.cancel();
  peers_.close([self = shared_from_this(), on_closed = std::move(on_closed)] { on_closed(); });
}

bool Server::is_full() const {
  // An app's WebSockets are served by others, so its limit is on all that the hub feeds.
  const std::size_t clients =
      acceptor_.is_open() ? peers_.count(Peers::Kind::client) : health_.connections();
  return clients + peers_.count(Peers::Kind::reservation) >= config_.max_connections;
}

std::string Server::metrics() {
  if (!config_.shared_metrics) return health_.metrics();
  config_.shared_metrics->post(config_.worker, health_.stats());
  return config_.shared_metrics->text();
}

void Server::keep_posting() {
  if (!acceptor_.is_open() || !config_.shared_metrics) return;
  config_.shared_metrics->post(config_.worker, health_.stats());
  after(posting_, std::chrono::seconds(1), [self = shared_from_this()] { self->keep_posting(); });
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
    const int descriptor = accept_socket(acceptor_.native_handle());
    if (descriptor >= 0) {
      serve(descriptor);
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

void Server::serve(int descriptor) {
  try {
    Socket socket = wrap(descriptor);
    if (peers_.count(Peers::Kind::request) + peers_.count(Peers::Kind::client) >=
        config_.max_connections + spare_connections) {
      health_.count_refusal();
      return;
    }
    start_http_connection(
        {std::move(socket), config_.certificate ? &*config_.certificate : nullptr}, *this, nullptr);
  } catch (const std::exception& error) {
    log_.write(Level::error, "accept",
               [&] { return std::string("dropped a new connection: ") + error.what(); });
  }
}

}  // namespace fanhub
