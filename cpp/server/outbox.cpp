#include "server/outbox.hpp"

#include <array>
#include <limits>
#include <utility>

#include "server/ws/frames.hpp"
#include "sync/turns.hpp"

namespace fanhub {
namespace {

// Enough for a long handshake, or for hundreds of pongs to a peer that pings and does not read.
constexpr std::size_t max_control_bytes = std::size_t{64} << 10;
// Unsent bytes that the kernel may hold for a socket. Its default lets a thousand stalled clients
// take gigabytes, and the memory pressure from that slows every other socket on the machine.
constexpr int max_unsent_bytes = 32 << 10;

// Beyond this, the bytes cost more than the system call.
constexpr std::size_t max_deferred_bytes = std::size_t{64} << 10;

}  // namespace

Outbox::Outbox(ClientSocket socket, Hub& hub, Owner& owner, bool paced)
    : socket_(std::move(socket)), owner_(owner), subscriptions_(hub, *this), paced_(paced) {
  disable_nagle(socket_.plain().native_handle());
  limit_unsent(socket_.plain().native_handle(), max_unsent_bytes);
}

bool Outbox::offer(ClientSubscription& subscription, std::span<const Slice> slices) {
  if (!takes_records()) return true;
  Backlog& backlog = subscription.backlog();
  if (!backlog.has_room()) {
    wake();
    return false;
  }
  const bool throttled = backlog.period() != Clock::duration::zero();
  if (throttled && !backlog.empty()) {
    // What sends the records that wait will send these too.
    backlog.put(slices);
    if (backlog.is_pressed()) wake();
    return true;
  }
  if (slices.size() != 1 || slices.front().prefix || is_paced(subscription) ||
      !flows(subscription) || blocked_since_ || !backlog.empty() || !control_.empty() ||
      throttled) {
    backlog.put(slices);
    if (!blocked_since_ && !awaiting_turn_) flush();
    return true;
  }

  // The usual case: one system call, and nothing is queued, counted or shared.
  const std::string_view bytes = slices.front().bytes();
  std::size_t written = 0;
  owner_.contain([&] { written = write({&bytes, 1}); });
  if (!socket_.is_open()) return true;
  if (written < bytes.size()) {
    backlog.put(slices);
    backlog.consume(written);
  }
  if (written < bytes.size() || socket_.backed_up()) await_room();
  return true;
}

bool Outbox::defer(ClientSubscription& subscription, std::span<const Slice> slices) {
  Backlog& backlog = subscription.backlog();
  std::size_t weight = backlog.weight();
  for (const Slice& slice : slices) weight += slice.bytes().size();
  if (sealed_ || !flows(subscription) || is_paced(subscription) || !backlog.has_room() ||
      weight > max_deferred_bytes || backlog.period() != Clock::duration::zero()) {
    return false;
  }
  backlog.put(slices);
  deferred_ = true;
  return true;
}

void Outbox::wake() {
  if (!blocked_since_) await_turn();
}

void Outbox::wake_at(Clock::time_point time) {
  alarm_.set(socket_.get_executor(), time, [this] {
    const auto alive = owner_.keep_alive();
    flush();
    owner_.contain([this] { owner_.on_released(); });
  });
}

void Outbox::send_control(std::string_view bytes) {
  if (bytes.starts_with(static_cast<char>(Opcode::close))) closed_ = true;
  control_ += bytes;
  if (control_.size() > max_control_bytes + message_bytes_) {
    abort();
  } else {
    flush();
  }
}

void Outbox::send_message(std::string_view frames) {
  message_bytes_ += frames.size();
  send_control(frames);
}

void Outbox::ping() {
  constexpr std::array<char, 2> frame{static_cast<char>(Opcode::ping), 0};
  if (open_ && !closed_) send_control({frame.data(), frame.size()});
}

void Outbox::on_pong() {
  if (std::exchange(awaiting_pong_, false)) await_turn();
}

void Outbox::open() {
  open_ = true;
  flush();
}

void Outbox::seal() {
  sealed_ = true;
  for (const auto& subscription : subscriptions_.all()) subscription->backlog().throttle({});
}

void Outbox::finish() {
  closed_ = finishing_ = true;
  flush();
}

void Outbox::stop_pacing() {
  paced_ = in_round_ = awaiting_pong_ = false;
  flush();
}

void Outbox::remove_unsent_limit() {
  if (!blocked_since_) return;
  limit_unsent(socket_.plain().native_handle(), std::numeric_limits<int>::max());
  flush();
}

void Outbox::abort() {
  closed_ = true;
  hang_up(socket_.plain());
  subscriptions_.clear();
  for (const auto& subscription : subscriptions_.all()) subscription->backlog().abandon_begun();
}

void Outbox::flush() {
  owner_.contain([this] { write_all(); });
}

void Outbox::write_all() {
  deferred_ = false;
  bool wrote = false;
  while (socket_.is_open() && write_once()) wrote = true;
  if (!socket_.is_open() || (blocked_since_ && !wrote)) return;
  for (const auto& subscription : subscriptions_.all()) {
    if (!(awaiting_pong_ && is_paced(*subscription))) subscriptions_.progressed(*subscription);
  }
  if (blocked_since_) {
    owner_.on_partly_flushed();
  } else if (finishing_) {
    socket_.finish();
  } else if (std::exchange(in_round_, false)) {
    awaiting_pong_ = true;
    ping();
  } else {
    owner_.on_flushed();
  }
}

bool Outbox::flows(const ClientSubscription& subscription) const {
  return open_ && !closed_ && !subscription.held() && !(awaiting_pong_ && is_paced(subscription));
}

ClientSubscription* Outbox::next_subscription() {
  const auto subscriptions = subscriptions_.all();
  for (const auto& subscription : subscriptions) {
    if (subscription->backlog().begun()) return subscription.get();
  }
  for (std::size_t i = 0; i < subscriptions.size() && control_.empty(); ++i) {
    ClientSubscription& subscription = *subscriptions[++next_index_ % subscriptions.size()];
    if (flows(subscription) && subscription.backlog().available() &&
        subscription.backlog().next_gap() == nullptr)
      return &subscription;
  }
  return nullptr;
}

bool Outbox::write_once() {
  thread_local std::array<std::string_view, ClientSocket::max_pieces> pieces;
  if (!awaiting_pong_) subscriptions_.release_due();
  ClientSubscription* const subscription = next_subscription();
  std::size_t count = control_.empty() ? 0 : 1;
  pieces[0] = control_;
  if (subscription != nullptr) {
    // A begun record is finished alone when others wait, or a busy subscription would keep the
    // socket.
    const bool others = !control_.empty() || subscriptions_.all().size() > 1;
    count = subscription->backlog().peek(
        pieces, subscription->backlog().begun() && (others || !flows(*subscription)));
  }

  const std::size_t written = write(std::span(pieces).first(count));
  if (written == 0) {
    if (count == 0 && !socket_.backed_up()) {
      blocked_since_.reset();
    } else if (socket_.is_open()) {
      await_room();
    }
    return false;
  }
  if (std::exchange(blocked_since_, std::nullopt)) unblocked_at_ = Clock::now();
  if (subscription != nullptr) {
    subscription->backlog().consume(written);
    in_round_ = in_round_ || is_paced(*subscription);
  } else if (control_.erase(0, written).empty()) {
    control_.shrink_to_fit();
    if (std::exchange(message_bytes_, 0) > 0) owner_.on_messages_sent();
  }
  return true;
}

std::size_t Outbox::write(std::span<const std::string_view> pieces) {
  const auto written = socket_.write(pieces);
  if (!written) abort();
  return written.value_or(0);
}

void Outbox::await_room() {
  if (!blocked_since_) blocked_since_ = Clock::now();
  if (std::exchange(awaiting_room_, true)) return;
  socket_.plain().async_wait(Socket::wait_write,
                             [this, alive = owner_.keep_alive()](const ErrorCode& /*closed*/) {
                               awaiting_room_ = false;
                               await_turn();
                             });
}

void Outbox::await_turn() {
  if (std::exchange(awaiting_turn_, true)) return;
  in_turn(socket_.get_executor(), [this, alive = owner_.keep_alive()] {
    awaiting_turn_ = false;
    flush();
  });
}

}  // namespace fanhub
