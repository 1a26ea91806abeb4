#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "server/ws/upgrade.hpp"

namespace fanhub {

/// What goes with a request that an ASGI app passes on through a socket pair. The answer goes back
/// the same way. For a WebSocket that is admitted it is only the status 101, since the client's own
/// socket is the app's to serve.
class RelayedRequest {
 public:
  /// With `events`, the app has decided itself what the client of `/sse` gets, and for how long.
  RelayedRequest(std::int64_t number, std::optional<SubscriptionSpec> events,
                 std::optional<Seconds> lifetime)
      : number_(number), events_(std::move(events)), lifetime_(lifetime) {}

  /// By this the app knows the request again when it is asked to authorize it.
  [[nodiscard]] std::int64_t number() const { return number_; }
  [[nodiscard]] const std::optional<SubscriptionSpec>& events() const { return events_; }
  [[nodiscard]] std::optional<Seconds> lifetime() const { return lifetime_; }

  void admit(Upgrade upgrade, std::shared_ptr<void> reservation) {
    const std::scoped_lock lock(mutex_);
    upgrade_ = std::move(upgrade);
    reservation_ = std::move(reservation);
  }
  /// For any thread, once the socket is counted among the hub's connections, or has gone.
  void end_reservation() {
    const std::scoped_lock lock(mutex_);
    reservation_.reset();
  }
  /// For any thread, once the status has come.
  Upgrade take_upgrade() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(upgrade_, {});
  }

 private:
  std::int64_t number_;
  std::optional<SubscriptionSpec> events_;
  std::optional<Seconds> lifetime_;
  std::mutex mutex_;
  Upgrade upgrade_;
  std::shared_ptr<void> reservation_;
};

}  // namespace fanhub
