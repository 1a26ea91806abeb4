#include "redis/connection.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <utility>

#include "redis/parser.hpp"

namespace fanhub::redis {
namespace {

constexpr std::size_t read_size = std::size_t{128} << 10;
constexpr std::size_t write_size = std::size_t{256} << 10;
constexpr std::chrono::duration<double> watch_period(0.25);

}  // namespace

/// One attempt to reach Redis. Its handlers do nothing once it is no longer the current one.
struct Connection::Link {
  explicit Link(const Executor& executor) : resolver(executor), socket(executor), timer(executor) {
    buffer.extend(read_size);
  }

  asio::ip::basic_resolver<asio::ip::tcp, Executor> resolver;
  std::deque<Protocol::endpoint> endpoints;
  Socket socket;
  Timer timer;
  Bytes buffer;
  Parser parser;

  /// Logged in, so requests may be written.
  bool ready = false;
  std::deque<std::shared_ptr<Request>> unwritten;
  bool writing = false;
  /// Replies that the first request has had.
  std::size_t replies = 0;
  /// Counted in periods of the watch, so a pause of this process is not taken for Redis's.
  std::chrono::duration<double> silence{};
};

Connection::Connection(const Executor& executor, Address address)
    : executor_(executor), address_(std::move(address)) {}

Connection::~Connection() = default;

void Connection::send(Request request) {
  requests_.push_back(std::make_shared<Request>(std::move(request)));
  if (!link_) {
    open();
  } else if (link_->ready) {
    link_->unwritten.push_back(requests_.back());
    write(link_);
  }
}

void Connection::close() { fail(Unanswered(Fault::closed, "the hub is closed")); }

void Connection::open() {
  const LinkPtr link = link_ = std::make_shared<Link>(executor_);
  ++link_number_;
  watch(link);
  ErrorCode is_name;
  const auto ip = asio::ip::make_address(address_.host, is_name);
  if (!address_.path.empty()) {
    link->endpoints.emplace_back(asio::local::stream_protocol::endpoint(address_.path));
  } else if (!is_name) {
    link->endpoints.emplace_back(asio::ip::tcp::endpoint(ip, address_.port));
  }
  if (!link->endpoints.empty()) {
    asio::post(executor_, [this, link] { connect(link, {}); });
    return;
  }
  link->resolver.async_resolve(address_.host, std::to_string(address_.port),
                               asio::ip::resolver_base::numeric_service,
                               [this, link](const ErrorCode& error, const auto& results) {
                                 for (const auto& result : results)
                                   link->endpoints.emplace_back(result.endpoint());
                                 connect(link, error.message());
                               });
}

void Connection::connect(const LinkPtr& link, const std::string& last_problem) {
  if (link != link_) return;
  if (link->endpoints.empty()) {
    lose(last_problem);
    return;
  }
  const Protocol::endpoint endpoint = link->endpoints.front();
  link->endpoints.pop_front();
  hang_up(link->socket);
  if (const ErrorCode error = open_private(link->socket, endpoint.protocol())) {
    connect(link, error.message());
    return;
  }
  link->socket.async_connect(endpoint, [this, link](const ErrorCode& error) {
    if (error) {
      connect(link, error.message());
    } else if (link == link_) {
      log_in(link);
    }
  });
}

void Connection::log_in(const LinkPtr& link) {
  ErrorCode not_tcp;
  std::ignore = link->socket.set_option(asio::ip::tcp::no_delay(true), not_tcp);
  auto login = std::make_shared<Request>();
  if (address_.username) {
    login->commands.add({"AUTH", *address_.username, address_.password.value_or("")});
  } else if (address_.password) {
    login->commands.add({"AUTH", *address_.password});
  }
  if (address_.database != 0) login->commands.add({"SELECT", std::to_string(address_.database)});
  const std::size_t count = login->commands.count();
  // Requests are held back until now, so that none can reach the wrong database.
  const auto proceed = [this] {
    link_->ready = true;
    link_->unwritten = requests_;
  };
  if (count == 0) {
    proceed();
  } else {
    login->on_replies = [this, count, proceed](Walker replies) {
      for (std::size_t i = 0; i < count; ++i) replies.text();
      proceed();
      write(link_);
    };
    login->on_error = [this](const Error& error) { fail(error); };
    requests_.push_front(login);
    link->unwritten.push_back(login);
  }
  write(link);
  read(link);
}

void Connection::write(const LinkPtr& link) {
  if (link->writing || link->unwritten.empty()) return;
  link->writing = true;
  const std::shared_ptr<Request> request = std::move(link->unwritten.front());
  link->unwritten.pop_front();
  // Sending a large request is a sign of life too. A small one fits the kernel's buffer anyway.
  const auto on_progress = [link](const ErrorCode& error, std::size_t written) -> std::size_t {
    if (written >= write_size) link->silence = {};
    return error ? 0 : write_size;
  };
  asio::async_write(link->socket, asio::buffer(request->commands.bytes()), on_progress,
                    [this, link, request](const ErrorCode& error, std::size_t /*size*/) {
                      // The read finds a broken link, after anything that Redis said first.
                      if (link != link_ || error) return;
                      link->writing = false;
                      write(link);
                    });
}

void Connection::read(const LinkPtr& link) {
  link->socket.async_read_some(
      asio::buffer(link->buffer.data(), link->buffer.size()),
      [this, link](const ErrorCode& error, std::size_t size) {
        if (link != link_) return;
        if (error) {
          lose(error == asio::error::eof ? "it closed the connection" : error.message());
          return;
        }
        link->silence = {};
        link->parser.feed(link->buffer.view().substr(0, size));
        parse(link);
        if (link == link_) read(link);
      });
}

void Connection::parse(const LinkPtr& link) {
  while (link == link_) {
    try {
      if (!link->parser.next()) return;
    } catch (const Error& error) {
      lose(error.what());
      return;
    }
    if (requests_.empty()) {
      lose("it sent a reply that nobody asked for");
      return;
    }
    if (++link->replies < requests_.front()->commands.count()) continue;

    const std::shared_ptr<Request> request = std::move(requests_.front());
    requests_.pop_front();
    link->replies = 0;
    try {
      request->on_replies(Walker(link->parser.replies()));
    } catch (const Error& error) {
      request->on_error(error);
    }
    link->parser.replies().clear();
  }
}

void Connection::watch(const LinkPtr& link) {
  after(link->timer, watch_period, [this, link] {
    if (link != link_) return;
    link->silence = requests_.empty() ? decltype(link->silence){} : link->silence + watch_period;
    if (!requests_.empty() && link->silence > address_.timeout + requests_.front()->blocks) {
      lose("it did not answer in time");
    } else {
      watch(link);
    }
  });
}

void Connection::lose(const std::string& problem) {
  // A server that refuses a client, being full or in protected mode, says why and hangs up.
  const auto farewell = Walker(link_->parser.replies()).error();
  const std::string detail =
      " to Redis at " + address_.name() + ": " + (farewell ? refusal(*farewell).what() : problem);
  if (link_->ready) {
    fail(Unanswered(Fault::connection, "lost the connection" + detail));
  } else {
    fail(Error(Fault::connection, "cannot connect" + detail));
  }
}

void Connection::fail(const Error& error) {
  if (const LinkPtr link = std::exchange(link_, nullptr)) {
    link->resolver.cancel();
    link->timer.cancel();
    hang_up(link->socket);
  }
  for (const auto& request : std::exchange(requests_, {})) request->on_error(error);
}

}  // namespace fanhub::redis
