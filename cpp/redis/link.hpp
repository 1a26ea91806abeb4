#pragma once

#include <memory>

#include "os/asio.hpp"
#include "redis/address.hpp"
#include "redis/request.hpp"

namespace fanhub::redis {

/// One socket to one node, which logs in and then pipelines requests. It never sends a request
/// twice: when it breaks or goes silent, all that wait fail, and it has ended for good.
///
/// It calls nothing back before `send` returns, or after it is destroyed, which a callback may do.
class Link {
 public:
  Link(const Executor& executor, const Address& address, const Node& node);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  /// Not after it has ended.
  void send(Request request);
  /// Fails whatever waits.
  void end(const Error& error);

  [[nodiscard]] bool ended() const;
  [[nodiscard]] bool idle() const;
  [[nodiscard]] const Node& node() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace fanhub::redis
