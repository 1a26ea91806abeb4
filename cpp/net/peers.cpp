#include "net/peers.hpp"

#include <utility>

namespace fanhub {

using namespace std::chrono_literals;

void Peer::fail(const std::exception& error) {
  log_->write(Level::error, "connection",
              [&] { return std::string("dropped a connection that failed: ") + error.what(); });
  abort();
}

std::size_t Peers::count(Kind kind) const {
  return static_cast<std::size_t>(ticket(kind).use_count() - 1);
}

void Peers::add(Peer& peer, Kind kind) {
  peer.ticket_ = ticket(kind);
  peer.log_ = &log_;
  peers_.push_back(peer);
  if (!closing_ && !std::exchange(sweeping_, true)) sweep();
}

void Peers::sweep() {
  after(timer_, std::min<std::chrono::duration<double>>(timeouts_.ping / 8, 1s), [this] {
    if (closing_) return;
    const auto now = Clock::now();
    for (Peer& peer : peers_) peer.contain([&] { peer.tick(now); });
    sweeping_ = !peers_.empty();
    if (sweeping_) sweep();
  });
}

void Peers::close(std::function<void()> on_closed) {
  closing_ = true;
  for (Peer& peer : peers_) peer.contain([&] { peer.shut_down(); });
  await_end(Clock::now() + 1s, std::move(on_closed));
}

void Peers::await_end(Clock::time_point deadline, std::function<void()> on_closed) {
  after(timer_, peers_.empty() ? 0ms : 10ms, [this, deadline, on_closed = std::move(on_closed)] {
    if (peers_.empty()) {
      on_closed();
      return;
    }
    if (const auto left = deadline - Clock::now(); left <= 0ms) {
      for (Peer& peer : peers_) peer.abort();
    } else if (left <= 500ms) {
      for (Peer& peer : peers_) peer.contain([&] { peer.hurry(); });
    }
    await_end(deadline, on_closed);
  });
}

}  // namespace fanhub
