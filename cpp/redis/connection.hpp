#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "base/asio.hpp"
#include "base/error.hpp"
#include "redis/address.hpp"
#include "redis/commands.hpp"
#include "redis/replies.hpp"

namespace fanhub::redis {

/// The link broke after a request was sent, so Redis may have carried it out.
class Unanswered : public Error {
 public:
  using Error::Error;
};

struct Request {
  Commands commands;
  /// Gets the replies to all of the commands. An Error that it throws goes to `on_error`.
  std::function<void(Walker replies)> on_replies;
  std::function<void(const Error& error)> on_error;
  /// How long Redis is asked to block, which is added to the timeout.
  std::chrono::duration<double> blocks{};
};

/// Pipelines requests over one link, which it opens and logs in to whenever there is none.
/// It never sends a request twice: when the link breaks or goes silent, all that wait fail.
/// It must outlive the running of its executor.
class Connection {
 public:
  Connection(const Executor& executor, Address address);
  ~Connection();

  void send(Request request);
  /// Fails whatever waits.
  void close();
  [[nodiscard]] bool idle() const { return requests_.empty(); }
  /// Changes with each new link.
  [[nodiscard]] std::uint64_t link_number() const { return link_number_; }

 private:
  struct Link;
  using LinkPtr = std::shared_ptr<Link>;

  void open();
  void connect(const LinkPtr& link, const std::string& last_problem);
  void log_in(const LinkPtr& link);
  void write(const LinkPtr& link);
  void read(const LinkPtr& link);
  void parse(const LinkPtr& link);
  void watch(const LinkPtr& link);
  void lose(const std::string& problem);
  void fail(const Error& error);

  Executor executor_;
  Address address_;
  LinkPtr link_;
  std::uint64_t link_number_ = 0;
  std::deque<std::shared_ptr<Request>> requests_;
};

}  // namespace fanhub::redis
