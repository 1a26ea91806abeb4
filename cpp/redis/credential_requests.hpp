#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <variant>

#include "redis/address.hpp"
#include "sync/signal.hpp"

namespace fanhub::redis {

/// One link's request for credentials. Thread-safe.
class CredentialRequest {
 public:
  /// The credentials, or why there are none.
  using Answer = std::variant<Credentials, std::string>;

  /// `on_answer` is called once at most, on the answering thread.
  explicit CredentialRequest(std::function<void(Answer)> on_answer)
      : on_answer_(std::move(on_answer)) {}

  void answer(Answer given);
  /// After this returns, `on_answer` is not called.
  void withdraw();

 private:
  std::mutex mutex_;
  std::function<void(Answer)> on_answer_;
};

/// The requests that wait for the user's `credentials` function, which a Python thread calls. It is
/// ready when there is one, or it is closed.
class CredentialRequests final : public Signal {
 public:
  void add(std::shared_ptr<CredentialRequest> request);
  /// Null if there is none.
  std::shared_ptr<CredentialRequest> take();
  /// Refuses all requests, now and later.
  void close();

 private:
  [[nodiscard]] bool ready() const override { return closed_ || !requests_.empty(); }

  std::deque<std::shared_ptr<CredentialRequest>> requests_;
  bool closed_ = false;
};

}  // namespace fanhub::redis
