#include "server/streaming_connection.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

StreamingConnection::StreamingConnection(ClientSocket socket, Hub& hub, Peers& peers, bool paced)
    : timeouts_(peers.timeouts()), outbox_(std::move(socket), hub, *this, paced) {
  peers.add(*this, Peers::Kind::client);
}

void StreamingConnection::tick(Clock::time_point now) {
  // The kernel reports room only when there is plenty, and a slow reader makes little. And the
  // page that records were deferred for does not come during an outage.
  if (outbox_.needs_flush()) outbox_.flush();
  const auto alive_at = closing_since_.value_or(std::max(heard_at(now), outbox_.unblocked_at()));
  if (!outbox_.socket().is_open() ||
      now - std::min(alive_at, outbox_.blocked_since().value_or(now)) >= timeouts_.peer) {
    abort();
  } else if (outbox_.closed()) {
    if (!closing_since_) closing_since_ = now;
    stop();
  } else {
    const bool ping = now - pinged_at_ >= timeouts_.ping;
    if (ping) pinged_at_ = now;
    keep_up(now, ping);
  }
}

void StreamingConnection::limit_life(std::optional<Seconds> lifetime) {
  if (!lifetime) return;
  expiry_ = std::make_unique<Timer>(outbox_.socket().get_executor());
  after(*expiry_, *lifetime, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->contain([&] { self->expire(); });
  });
}

void StreamingConnection::stop() {
  expiry_.reset();
  subscriptions().leave();
}

}  // namespace fanhub
