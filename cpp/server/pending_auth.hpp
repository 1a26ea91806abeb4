#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "protocol/client_policy.hpp"
#include "server/ws/upgrade.hpp"
#include "sync/signal.hpp"

namespace fanhub {

/// A request that the application is to allow or refuse.
struct AuthRequest {
  std::int64_t id = 0;
  std::string target;
  Headers headers;
  /// The address that it came from.
  std::string client;
};

/// The auth requests that the application has still to take. Thread-safe.
class AuthRequests final : public Signal {
 public:
  void add(AuthRequest auth_request);
  void withdraw(std::int64_t id);
  /// The oldest.
  std::optional<AuthRequest> take();

 private:
  [[nodiscard]] bool ready() const override { return !waiting_.empty(); }

  std::map<std::int64_t, AuthRequest> waiting_;
};

/// Keeps requests waiting while the application decides on them.
class PendingAuth {
 public:
  /// With no grant, the request is refused.
  using OnAnswer = std::function<void(const std::optional<Grant>&)>;

  explicit PendingAuth(std::shared_ptr<AuthRequests> auth_requests)
      : auth_requests_(std::move(auth_requests)) {}

  /// Gives the auth request its id, and returns that.
  std::int64_t ask(AuthRequest auth_request, OnAnswer on_answer);
  /// These two ignore an id that is not waiting.
  void answer(std::int64_t id, const std::optional<Grant>& grant);
  void withdraw(std::int64_t id);

 private:
  std::shared_ptr<AuthRequests> auth_requests_;
  std::map<std::int64_t, OnAnswer> waiting_;
  std::int64_t last_id_ = 0;
};

}  // namespace fanhub
