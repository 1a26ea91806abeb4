#include "redis/link.hpp"

#include <deque>
#include <utility>

#include "redis/credential_requests.hpp"
#include "redis/discovery_cache.hpp"
#include "redis/parser.hpp"
#include "redis/transport.hpp"

namespace fanhub::redis {
namespace {

constexpr std::size_t read_size = std::size_t{128} << 10;
constexpr std::size_t write_size = std::size_t{256} << 10;
// A write of so many bytes is one TCP segment on any usual network, also with TLS.
constexpr std::size_t segment_size = 1200;
constexpr std::chrono::duration<double> silence_check_period(0.25);

bool refused_as_a_replica(ReplyReader replies, std::size_t count) {
  if (!replies.has_error()) return false;
  for (; count > 0; --count) {
    const auto error = replies.error();
    if (!error) {
      replies.skip();
    } else if (error->starts_with("READONLY")) {
      return true;
    }
  }
  return false;
}

}  // namespace

/// Asio's handlers keep it alive, and do nothing once it has ended.
class Link::State : public std::enable_shared_from_this<State> {
 public:
  using Requests = std::deque<std::shared_ptr<Request>>;

  State(const Executor& executor, Address address, Node node)
      : address_(std::move(address)),
        node_(std::move(node)),
        transport_(executor, address_, node_),
        timer_(executor) {
    buffer_.extend(read_size);
  }

  void open() {
    watch();
    transport_.open([this, self = shared_from_this()](const std::optional<std::string>& problem) {
      if (ended_) return;
      if (problem) {
        fail(Error(Fault::connection, "cannot connect" + detail(*problem)));
      } else if (address_.credential_requests) {
        ask_for_credentials();
      } else {
        log_in(address_.credentials);
      }
    });
  }

  void send(Request request) {
    requests_.push_back(std::make_shared<Request>(std::move(request)));
    if (!ready_) return;
    unwritten_.push_back(requests_.back());
    write();
  }

  /// Returns what was waiting.
  Requests stop() {
    ended_ = true;
    if (credential_request_) credential_request_->withdraw();
    timer_.cancel();
    transport_.close();
    unwritten_.clear();
    blocked_ = nullptr;
    return std::exchange(requests_, {});
  }

  void fail(const Error& error) {
    // Redis's certificate or ours may have been replaced.
    if (!heard_ && transport_.reached()) address_.discovery_cache->forget_tls_context();
    for (const auto& request : stop()) request->on_error(error);
  }

  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] bool idle() const { return requests_.empty(); }
  [[nodiscard]] const Node& node() const { return node_; }

 private:
  void ask_for_credentials() {
    const auto on_answer = [weak = weak_from_this(),
                            executor = timer_.get_executor()](CredentialRequest::Answer answer) {
      asio::post(executor, [weak, answer = std::move(answer)] {
        if (const auto self = weak.lock()) self->on_credentials(answer);
      });
    };
    credential_request_ = std::make_shared<CredentialRequest>(on_answer);
    address_.credential_requests->add(credential_request_);
  }

  void on_credentials(const CredentialRequest::Answer& answer) {
    if (ended_) return;
    std::exchange(credential_request_, nullptr)->withdraw();
    silence_ = {};
    if (const auto* const credentials = std::get_if<Credentials>(&answer)) {
      log_in(*credentials);
    } else {
      fail(Error(Fault::connection, "cannot connect" + detail("the credentials function failed: " +
                                                              std::get<std::string>(answer))));
    }
  }

  void log_in(const Credentials& credentials) {
    auto login = std::make_shared<Request>();
    const auto& [username, password] = credentials;
    if (username) {
      login->commands.add({"AUTH", *username, password.value_or("")});
    } else if (password) {
      login->commands.add({"AUTH", *password});
    }
    if (address_.database != 0) login->commands.add({"SELECT", std::to_string(address_.database)});
    const std::size_t count = login->commands.count();
    // Requests are held back until now, so that none can reach the wrong database.
    login->on_replies = [this, count](ReplyReader replies) {
      for (std::size_t i = 0; i < count; ++i) replies.text();
      proceed();
    };
    login->on_error = [this](const Error& error) { fail(error); };
    if (count == 0) {
      proceed();
    } else {
      requests_.push_front(login);
      unwritten_.push_back(login);
      write();
    }
    read();
  }

  void proceed() {
    ready_ = true;
    unwritten_ = requests_;
    write();
  }

  void write() {
    if (writing_ || blocked_ || unwritten_.empty()) return;
    writing_ = true;
    write_from(unwritten_.front()->blocking.commands > 0 ? take_blocking() : take_unwritten(), 0);
  }

  /// Valkey 9.0 and 9.1 never run a command that arrives in two pieces behind a blocking one. So
  /// unless a request is one segment, what follows its blocking command waits for that to return.
  std::shared_ptr<Request> take_blocking() {
    blocked_ = std::move(unwritten_.front());
    unwritten_.pop_front();
    const std::string_view bytes = blocked_->commands.bytes();
    const std::size_t head = blocked_->blocking.bytes;
    if (bytes.size() <= segment_size || bytes.size() == head) return blocked_;
    const auto piece = [](std::string_view some) {
      auto request = std::make_shared<Request>();
      request->commands.add_written(some, 0);
      return request;
    };
    unwritten_.push_front(piece(bytes.substr(head)));
    return piece(bytes.substr(0, head));
  }

  /// Small requests that have gathered are joined, to be written with one system call.
  std::shared_ptr<Request> take_unwritten() {
    std::shared_ptr<Request> first = std::move(unwritten_.front());
    unwritten_.pop_front();
    const auto next_fits = [this](const Request& taken) {
      return !unwritten_.empty() && unwritten_.front()->blocking.commands == 0 &&
             taken.commands.bytes().size() + unwritten_.front()->commands.bytes().size() <=
                 write_size;
    };
    if (!next_fits(*first)) return first;
    auto joined = std::make_shared<Request>();
    joined->commands.add_written(first->commands.bytes(), 0);
    for (; next_fits(*joined); unwritten_.pop_front())
      joined->commands.add_written(unwritten_.front()->commands.bytes(), 0);
    return joined;
  }

  void write_from(const std::shared_ptr<Request>& request, std::size_t offset) {
    const auto on_written = [=, this, self = shared_from_this()](const ErrorCode& error,
                                                                 std::size_t size) {
      // The read finds a broken link, after anything that Redis said first.
      if (ended_ || error) return;
      // Sending a large request is a sign of life too. A small one fits the kernel's buffer anyway.
      if (offset >= write_size) silence_ = {};
      if (offset + size < request->commands.bytes().size()) {
        write_from(request, offset + size);
      } else {
        writing_ = false;
        write();
      }
    };
    transport_.write_some(request->commands.bytes().substr(offset, write_size), on_written);
  }

  void read() {
    const auto on_read = [this, self = shared_from_this()](const ErrorCode& error,
                                                           std::size_t size) {
      if (ended_) return;
      if (error) {
        lose(Transport::describe(error));
        return;
      }
      silence_ = {};
      heard_ = true;
      parser_.feed(buffer_.view().substr(0, size));
      parse();
      if (!ended_) read();
    };
    transport_.read_some({buffer_.data(), buffer_.size()}, on_read);
  }

  void parse() {
    while (!ended_) {
      try {
        if (!parser_.next()) return;
      } catch (const Error& error) {
        lose(error.what());
        return;
      }
      if (requests_.empty()) {
        lose("it sent a reply that nobody asked for");
        return;
      }
      if (++replies_ == requests_.front()->blocking.commands) {
        blocked_ = nullptr;
        write();
      }
      if (replies_ < requests_.front()->commands.count()) continue;

      const std::shared_ptr<Request> request = std::move(requests_.front());
      requests_.pop_front();
      // Where a name or a proxy follows the master, only a new link reaches the new one.
      demoted_ = refused_as_a_replica(ReplyReader(parser_.replies()), replies_) || demoted_;
      if (demoted_ && requests_.empty()) stop();
      replies_ = 0;
      request->answer(ReplyReader(parser_.replies()));
      parser_.replies().clear();
    }
  }

  void watch() {
    after(timer_, silence_check_period, [this, self = shared_from_this()] {
      if (ended_) return;
      silence_ = requests_.empty() ? decltype(silence_){} : silence_ + silence_check_period;
      if (!requests_.empty() && silence_ > address_.timeout + requests_.front()->blocking.time) {
        if (credential_request_) {
          on_credentials("it did not return within the URL's timeout");
        } else {
          lose("it did not answer in time");
        }
      } else {
        watch();
      }
    });
  }

  void lose(std::string problem) {
    // A server that refuses a client, being full or in protected mode, says why and hangs up.
    if (const auto farewell = ReplyReader(parser_.replies()).error()) {
      problem = refusal(*farewell).what();
    } else if (!heard_ && transport_.reached() && node_.path.empty()) {
      problem += address_.tls ? "; it may have no TLS, or need a certificate (ssl_certfile)"
                              : "; if it has TLS, write rediss://";
    }
    const std::string message =
        (ready_ && heard_ ? "lost the connection" : "cannot connect") + detail(problem);
    if (ready_) {
      fail(Unanswered(Fault::connection, message));
    } else {
      fail(Error(Fault::connection, message));
    }
  }

  [[nodiscard]] std::string detail(const std::string& problem) const {
    return " to Redis at " + node_.name() + ": " + problem;
  }

  const Address address_;
  const Node node_;
  Transport transport_;
  Timer timer_;
  Bytes buffer_;
  Parser parser_;

  std::shared_ptr<CredentialRequest> credential_request_;
  Requests requests_;
  Requests unwritten_;
  /// The request whose blocking command has not returned. Nothing more is written until it has.
  std::shared_ptr<Request> blocked_;
  /// Replies that the first request has had.
  std::size_t replies_ = 0;
  /// Counted in periods of the watch, so a pause of this process is not taken for Redis's.
  std::chrono::duration<double> silence_{};
  /// Logged in, so requests may be written.
  bool ready_ = false;
  bool heard_ = false;
  /// The node has refused a write, so the link ends as soon as nothing waits.
  bool demoted_ = false;
  bool writing_ = false;
  bool ended_ = false;
};

Link::Link(const Executor& executor, const Address& address, const Node& node)
    : state_(std::make_shared<State>(executor, address, node)) {
  state_->open();
}

// NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer never fails
Link::~Link() { state_->stop(); }

void Link::send(Request request) { state_->send(std::move(request)); }
// The copy outlives a callback that destroys this.
void Link::end(const Error& error) { std::shared_ptr(state_)->fail(error); }
bool Link::ended() const { return state_->ended(); }
bool Link::idle() const { return state_->idle(); }
const Node& Link::node() const { return state_->node(); }

}  // namespace fanhub::redis
