#include "web/outbox.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <limits>
#include <utility>

#include "web/frames.hpp"

namespace fanhub::web {
namespace {

// Enough for a long handshake, or for hundreds of pongs to a peer that pings and does not read.
constexpr std::size_t max_control_bytes = std::size_t{64} << 10;
constexpr std::size_t max_pieces = 256;
// Unsent bytes that the kernel may hold for a socket. Its default lets a thousand stalled clients
// take gigabytes, and the memory pressure from that slows every other socket on the machine.
constexpr int max_unsent_bytes = 32 << 10;

// It fails on a Unix socket, which has no such options and needs none.
void set_tcp_option(Socket& socket, int name, int value) {
  ::setsockopt(socket.native_handle(), IPPROTO_TCP, name, &value, sizeof value);
}

}  // namespace

Outbox::Outbox(Socket socket, Owner& owner, bool paced)
    : socket_(std::move(socket)), owner_(owner), paced_(paced) {
  set_tcp_option(socket_, TCP_NODELAY, 1);
  set_tcp_option(socket_, TCP_NOTSENT_LOWAT, max_unsent_bytes);
}

bool Outbox::offer(std::span<const Slice> slices) {
  if (!backlog_.has_room()) return false;
  if (slices.size() > 1 || paced_ || !records_flow() || blocked_since_ || !backlog_.empty() ||
      !control_.empty()) {
    backlog_.put(slices);
    if (!blocked_since_) flush();
    return true;
  }
  // The usual case: one system call, and nothing is queued, counted or shared.
  const std::string_view bytes = slices.front().bytes();
  const std::size_t written = write({&bytes, 1});
  if (written < bytes.size() && socket_.is_open()) {
    backlog_.put(slices);
    backlog_.consume(written);
    await_room();
  }
  return true;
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

void Outbox::send_message(std::string_view frame) {
  message_bytes_ += frame.size();
  send_control(frame);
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
  set_tcp_option(socket_, TCP_NOTSENT_LOWAT, std::numeric_limits<int>::max());
  flush();
}

void Outbox::abort() {
  closed_ = true;
  hang_up(socket_);
  backlog_.clear();
  backlog_.abandon_begun();
}

void Outbox::flush() {
  bool wrote = false;
  while (socket_.is_open() && write_once()) wrote = true;
  if (!socket_.is_open() || (blocked_since_ && !wrote)) return;
  if (!awaiting_pong_ && backlog_.progressed()) owner_.on_room();
  if (blocked_since_) return;

  if (finishing_) {
    ::shutdown(socket_.native_handle(), SHUT_WR);
  } else if (std::exchange(in_round_, false)) {
    awaiting_pong_ = true;
    ping();
  } else {
    owner_.on_flushed();
  }
}

bool Outbox::write_once() {
  std::array<std::string_view, max_pieces> pieces;
  const bool begun = backlog_.begun();
  const bool control = !control_.empty() && !begun;
  std::size_t count = 1;
  if (control) {
    pieces[0] = control_;
  } else {
    count = backlog_.peek(pieces, !control_.empty() || !records_flow());
  }
  if (count == 0) {
    blocked_since_.reset();
    return false;
  }

  const std::size_t written = write(std::span(pieces).first(count));
  if (written == 0) {
    if (socket_.is_open()) await_room();
    return false;
  }
  if (std::exchange(blocked_since_, std::nullopt)) unblocked_at_ = Clock::now();
  if (control) {
    control_.erase(0, written);
    if (control_.empty()) {
      control_.shrink_to_fit();
      if (std::exchange(message_bytes_, 0) > 0) owner_.on_messages_sent();
    }
  } else {
    backlog_.consume(written);
    in_round_ = paced_;
  }
  return true;
}

std::size_t Outbox::write(std::span<const std::string_view> pieces) {
  constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  ssize_t written = 0;
  if (pieces.size() == 1) {
    written = ::send(socket_.native_handle(), pieces[0].data(), pieces[0].size(), flags);
  } else {
    std::array<iovec, max_pieces> vectors{};
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      vectors[i] = {.iov_base = const_cast<char*>(pieces[i].data()), .iov_len = pieces[i].size()};
    }
    msghdr message{};
    message.msg_iov = vectors.data();
    message.msg_iovlen = pieces.size();
    written = ::sendmsg(socket_.native_handle(), &message, flags);
  }
  if (written >= 0) return static_cast<std::size_t>(written);
  if (errno != EAGAIN) abort();
  return 0;
}

void Outbox::await_room() {
  if (!blocked_since_) blocked_since_ = Clock::now();
  if (std::exchange(awaiting_room_, true)) return;
  socket_.async_wait(Socket::wait_write,
                     [this, alive = owner_.keep_alive()](const ErrorCode& /*closed*/) {
                       awaiting_room_ = false;
                       flush();
                     });
}

}  // namespace fanhub::web
