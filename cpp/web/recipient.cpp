#include "web/recipient.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::web {

Recipient::Recipient(Wire wire, Hub& hub, Peers& peers, bool paced)
    : timeouts_(peers.timeouts()), outbox_(std::move(wire), hub, *this, paced) {
  peers.add(*this, Peers::Kind::client);
}

void Recipient::tick(Clock::time_point now) {
  // The kernel reports room only when there is plenty, and a slow reader makes little. And the
  // page that records were deferred for does not come during an outage.
  if (outbox_.needs_flush()) outbox_.flush();
  const auto alive_at = closing_since_.value_or(std::max(heard_at(now), outbox_.unblocked_at()));
  if (!outbox_.wire().is_open() ||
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

void Recipient::limit_life(std::optional<Seconds> lifetime) {
  if (!lifetime) return;
  expiry_ = std::make_unique<Timer>(outbox_.wire().get_executor());
  after(*expiry_, *lifetime, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->contain([&] { self->expire(); });
  });
}

void Recipient::stop() {
  expiry_.reset();
  lanes().leave();
}

}  // namespace fanhub::web
