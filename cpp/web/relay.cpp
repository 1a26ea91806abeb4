#include "web/relay.hpp"

#include <utility>

#include "web/messages.hpp"

namespace fanhub::web {
namespace {

// From each lane in one pull. What has been pulled is beyond the hub's budget.
constexpr std::size_t max_pulled_bytes = std::size_t{64} << 10;

}  // namespace

Relay::Relay(const Executor& executor, Terms terms, Hub& hub, const Health& health, Peers& peers)
    : timeouts_(peers.timeouts()),
      lanes_(hub, *this),
      multiplex_(std::make_shared<Multiplex>(Multiplex::Parts{*this, hub, lanes_, health, executor},
                                             std::move(terms), Format(write_event))) {
  peers.add(*this, Peers::Kind::client);
}

void Relay::hear(const Message& message) {
  if (!goodbye_) contain([&] { multiplex_->hear(message); });
}

void Relay::pull(const Promise& promise) {
  puller_ = promise;
  contain([this] { wake(); });
}

bool Relay::offer(Lane& lane, std::span<const Slice> slices) {
  if (goodbye_) return true;
  if (!lane.backlog().has_room()) return false;
  lane.backlog().put(slices);
  wake();
  return true;
}

void Relay::wake() {
  // It may have something to say, which answers the puller.
  if (puller_) multiplex_->on_progress();
  if (!puller_) return;
  take_events();
  if (!messages_.empty()) {
    std::exchange(puller_, nullptr)->succeed(std::exchange(messages_, {}));
  } else if (goodbye_) {
    std::exchange(puller_, nullptr)
        ->succeed(Figures{{"code", std::int64_t{goodbye_->code}}, {"reason", goodbye_->reason}});
  }
}

void Relay::take_events() {
  for (const auto& lane : lanes_.all()) {
    for (std::size_t bytes = 0; bytes < max_pulled_bytes && !lane->held();) {
      const auto slice = lane->backlog().take(1);
      if (!slice) break;
      bytes += messages_.emplace_back(slice->bytes()).size();
    }
    lanes_.progressed(*lane);
  }
}

void Relay::say(std::span<const std::string> messages) {
  if (goodbye_) return;
  messages_.insert(messages_.end(), messages.begin(), messages.end());
  wake();
}

void Relay::close(const Goodbye& goodbye) {
  if (goodbye_) return;
  goodbye_ = goodbye;
  lanes_.clear();
  wake();
}

}  // namespace fanhub::web
