#include "web/outbox.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <limits>
#include <utility>

#include "web/frames.hpp"

namespace fanhub::web {
namespace {

// Enough for a long handshake, or for hundreds of pongs to a peer that pings and does not read.
constexpr std::size_t max_control_bytes = std::size_t{64} << 10;
// Unsent bytes that the kernel may hold for a socket. Its default lets a thousand stalled clients
// take gigabytes, and the memory pressure from that slows every other socket on the machine.
constexpr int max_unsent_bytes = 32 << 10;

// Beyond this, the bytes cost more than the system call.
constexpr std::size_t max_deferred_bytes = std::size_t{64} << 10;

// It fails on a Unix socket, which has no such options and needs none.
void set_tcp_option(Socket& socket, int name, int value) {
  ::setsockopt(socket.native_handle(), IPPROTO_TCP, name, &value, sizeof value);
}

}  // namespace

Outbox::Outbox(Wire wire, Hub& hub, Owner& owner, bool paced)
    : wire_(std::move(wire)), owner_(owner), lanes_(hub, *this), paced_(paced) {
  set_tcp_option(wire_.socket(), TCP_NODELAY, 1);
  set_tcp_option(wire_.socket(), TCP_NOTSENT_LOWAT, max_unsent_bytes);
}

bool Outbox::offer(Lane& lane, std::span<const Slice> slices) {
  if (closed_ || sealed_) return true;
  Backlog& backlog = lane.backlog();
  if (!backlog.has_room()) return false;
  if (slices.size() > 1 || is_paced(lane) || !flows(lane) || blocked_since_ || !backlog.empty() ||
      !control_.empty()) {
    backlog.put(slices);
    wake();
    return true;
  }
  // The usual case: one system call, and nothing is queued, counted or shared.
  const std::string_view bytes = slices.front().bytes();
  std::size_t written = 0;
  owner_.contain([&] { written = write({&bytes, 1}); });
  if (!wire_.is_open()) return true;
  if (written < bytes.size()) {
    backlog.put(slices);
    backlog.consume(written);
  }
  if (written < bytes.size() || wire_.backed_up()) await_room();
  return true;
}

bool Outbox::defer(Lane& lane, std::span<const Slice> slices) {
  Backlog& backlog = lane.backlog();
  if (sealed_ || !flows(lane) || is_paced(lane) || !backlog.has_room() ||
      backlog.weight() + slices.front().bytes().size() > max_deferred_bytes) {
    return false;
  }
  backlog.put(slices);
  deferred_ = true;
  return true;
}

void Outbox::wake() {
  if (!blocked_since_) flush();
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
  if (std::exchange(awaiting_pong_, false)) flush();
}

void Outbox::open() {
  open_ = true;
  flush();
}

void Outbox::finish() {
  closed_ = finishing_ = true;
  flush();
}

void Outbox::stop_pacing() {
  paced_ = in_round_ = awaiting_pong_ = false;
  flush();
}

void Outbox::lift_bound() {
  if (!blocked_since_) return;
  set_tcp_option(wire_.socket(), TCP_NOTSENT_LOWAT, std::numeric_limits<int>::max());
  flush();
}

void Outbox::abort() {
  closed_ = true;
  hang_up(wire_.socket());
  lanes_.clear();
  for (const auto& lane : lanes_.all()) lane->backlog().abandon_begun();
}

void Outbox::flush() {
  owner_.contain([this] { write_all(); });
}

void Outbox::write_all() {
  deferred_ = false;
  bool wrote = false;
  while (wire_.is_open() && write_once()) wrote = true;
  if (!wire_.is_open() || (blocked_since_ && !wrote)) return;
  for (const auto& lane : lanes_.all()) {
    if (!(awaiting_pong_ && is_paced(*lane))) lanes_.progressed(*lane);
  }
  if (blocked_since_) {
    owner_.on_partly_flushed();
  } else if (finishing_) {
    wire_.finish();
  } else if (std::exchange(in_round_, false)) {
    awaiting_pong_ = true;
    ping();
  } else {
    owner_.on_flushed();
  }
}

bool Outbox::flows(const Lane& lane) const {
  return open_ && !closed_ && !lane.held() && !(awaiting_pong_ && is_paced(lane));
}

Lane* Outbox::next_lane() {
  const auto lanes = lanes_.all();
  for (const auto& lane : lanes) {
    if (lane->backlog().begun()) return lane.get();
  }
  for (std::size_t i = 0; i < lanes.size() && control_.empty(); ++i) {
    Lane& lane = *lanes[++turn_ % lanes.size()];
    if (flows(lane) && !lane.backlog().empty() && lane.backlog().next_gap() == nullptr)
      return &lane;
  }
  return nullptr;
}

bool Outbox::write_once() {
  std::array<std::string_view, Wire::max_pieces> pieces;
  Lane* const lane = next_lane();
  std::size_t count = control_.empty() ? 0 : 1;
  pieces[0] = control_;
  if (lane != nullptr) {
    // A begun record is finished alone when others wait, or a busy lane would keep the socket.
    const bool others = !control_.empty() || lanes_.all().size() > 1;
    count = lane->backlog().peek(pieces, lane->backlog().begun() && (others || !flows(*lane)));
  }

  const std::size_t written = write(std::span(pieces).first(count));
  if (written == 0) {
    if (count == 0 && !wire_.backed_up()) {
      blocked_since_.reset();
    } else if (wire_.is_open()) {
      await_room();
    }
    return false;
  }
  if (std::exchange(blocked_since_, std::nullopt)) unblocked_at_ = Clock::now();
  if (lane != nullptr) {
    lane->backlog().consume(written);
    in_round_ = in_round_ || is_paced(*lane);
  } else if (control_.erase(0, written).empty()) {
    control_.shrink_to_fit();
    if (std::exchange(message_bytes_, 0) > 0) owner_.on_messages_sent();
  }
  return true;
}

std::size_t Outbox::write(std::span<const std::string_view> pieces) {
  const auto written = wire_.write(pieces);
  if (!written) abort();
  return written.value_or(0);
}

void Outbox::await_room() {
  if (!blocked_since_) blocked_since_ = Clock::now();
  if (std::exchange(awaiting_room_, true)) return;
  wire_.socket().async_wait(Socket::wait_write,
                            [this, alive = owner_.keep_alive()](const ErrorCode& /*closed*/) {
                              awaiting_room_ = false;
                              flush();
                            });
}

}  // namespace fanhub::web
