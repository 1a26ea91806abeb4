#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "hub/subscription_spec.hpp"
#include "protocol/client_policy.hpp"
#include "server/ws/upgrade.hpp"
#include "sync/future.hpp"

namespace fanhub {

/// The requests of one kind that the application has still to take. Thread-safe.
template <class Request>
class Requests final : public Signal {
 public:
  void add(Request request) {
    Lock held = lock();
    const std::int64_t id = request.id;
    waiting_.emplace(id, std::move(request));
    wake_waiters(std::move(held));
  }
  void withdraw(std::int64_t id) {
    const Lock held = lock();
    waiting_.erase(id);
  }
  /// The oldest.
  std::optional<Request> take() {
    const Lock held = lock();
    if (waiting_.empty()) return std::nullopt;
    return std::move(waiting_.extract(waiting_.begin()).mapped());
  }

 private:
  [[nodiscard]] bool ready() const override { return !waiting_.empty(); }

  std::map<std::int64_t, Request> waiting_;
};

/// Keeps requests waiting while the application works on them.
template <class Request, class Answer>
class Pending {
 public:
  using OnAnswer = std::function<void(Answer)>;

  explicit Pending(std::shared_ptr<Requests<Request>> requests) : requests_(std::move(requests)) {}

  /// Gives the request its id, and returns that.
  std::int64_t ask(Request request, OnAnswer on_answer) {
    request.id = ++last_id_;
    waiting_.emplace(last_id_, std::move(on_answer));
    requests_->add(std::move(request));
    return last_id_;
  }
  /// These two ignore an id that is not waiting.
  void answer(std::int64_t id, Answer answer) {
    if (const auto found = waiting_.extract(id)) found.mapped()(std::move(answer));
  }
  void withdraw(std::int64_t id) {
    requests_->withdraw(id);
    waiting_.erase(id);
  }

 private:
  std::shared_ptr<Requests<Request>> requests_;
  std::map<std::int64_t, OnAnswer> waiting_;
  std::int64_t last_id_ = 0;
};

/// A request that the application is to allow or refuse.
struct AuthRequest {
  std::int64_t id = 0;
  std::string target;
  Headers headers;
  /// The address that it came from.
  std::string client;
  /// In place of that, the number of a RelayedRequest.
  std::optional<std::int64_t> relayed;
};
using AuthRequests = Requests<AuthRequest>;
/// With no grant, the request is refused.
using PendingAuth = Pending<AuthRequest, std::optional<Grant>>;

/// An authorized request for `/current`, `/history` or `/series`.
struct QueryRequest {
  std::int64_t id = 0;
  std::string path;
  /// Its filter, and its topics as far as they are granted.
  SubscriptionSpec spec;
  /// Its grant leaves some topics out.
  bool is_confined = false;
  /// Those that are no topic or filter.
  Headers parameters;
  std::string accept;
  /// Becomes ready if the client no longer waits.
  FuturePtr abandoned;
};
struct QueryAnswer {
  unsigned status = 0;
  Headers headers;
  std::string body;
};
using QueryRequests = Requests<QueryRequest>;
using PendingQueries = Pending<QueryRequest, QueryAnswer>;

}  // namespace fanhub
