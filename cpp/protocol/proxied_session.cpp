#include "protocol/proxied_session.hpp"

#include <utility>

#include "protocol/messages.hpp"

namespace fanhub {
namespace {

// From each subscription in one pull. What has been pulled is beyond the hub's budget.
constexpr std::size_t max_pulled_bytes = std::size_t{64} << 10;

}  // namespace

ProxiedSession::ProxiedSession(const Executor& executor, ClientPolicy policy, Hub& hub,
                               const Health& health, Peers& peers)
    : executor_(executor),
      timeouts_(peers.timeouts()),
      subscriptions_(hub, *this),
      protocol_(std::make_shared<ProtocolSession>(
          ProtocolSession::Parts{*this, hub, subscriptions_, health, executor}, std::move(policy),
          EventFormats{.plain = write_event<false>, .timed = write_event<true>})) {
  peers.add(*this, Peers::Kind::client);
}

void ProxiedSession::receive(const Message& message) {
  if (!close_frame_) contain([&] { protocol_->receive(message); });
}

void ProxiedSession::pull(const Promise& promise) {
  puller_ = promise;
  contain([this] { wake(); });
}

bool ProxiedSession::offer(ClientSubscription& subscription, std::span<const Slice> slices) {
  if (close_frame_) return true;
  if (!subscription.backlog().has_room()) return false;
  subscription.backlog().put(slices);
  wake();
  return true;
}

void ProxiedSession::wake() {
  // It may have something to say, which answers the puller.
  if (puller_) protocol_->on_progress();
  if (!puller_) return;
  take_events();
  if (!messages_.empty()) {
    std::exchange(puller_, nullptr)->succeed(std::exchange(messages_, {}));
  } else if (close_frame_) {
    std::exchange(puller_, nullptr)
        ->succeed(
            Stats{{"code", std::int64_t{close_frame_->code}}, {"reason", close_frame_->reason}});
  }
}

void ProxiedSession::wake_at(Clock::time_point time) {
  alarm_.set(executor_, time, [this] {
    contain([this] {
      wake();
      tick(Clock::now());
    });
  });
}

void ProxiedSession::take_events() {
  subscriptions_.release_due();
  for (const auto& subscription : subscriptions_.all()) {
    for (std::size_t bytes = 0; bytes < max_pulled_bytes && !subscription->held();) {
      const auto slice = subscription->backlog().take(1);
      if (!slice) break;
      Bytes head;
      const std::string_view tail = slice->splice(head, slice->first);
      bytes += messages_.emplace_back(head.view()).append(tail).size();
    }
    subscriptions_.progressed(*subscription);
  }
}

void ProxiedSession::send_replies(std::span<const std::string> messages) {
  if (close_frame_) return;
  messages_.insert(messages_.end(), messages.begin(), messages.end());
  wake();
}

void ProxiedSession::close(const CloseFrame& close_frame) {
  if (close_frame_) return;
  close_frame_ = close_frame;
  subscriptions_.clear();
  wake();
}

}  // namespace fanhub
