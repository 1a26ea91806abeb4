#include "net/client_socket.hpp"

#include <sys/uio.h>

#include <array>
#include <cerrno>

#include "base/bytes.hpp"

namespace fanhub {
namespace {

// Two full TLS records. It is also the most that a stalled peer can leave waiting here.
constexpr std::size_t max_plain_bytes = std::size_t{32} << 10;

}  // namespace

ClientSocket::ClientSocket(Socket socket, const Certificate* certificate)
    : socket_(std::move(socket)) {
  if (certificate != nullptr) {
    tls_ = std::make_unique<TlsSession>(*certificate, socket_.native_handle());
  }
}

std::optional<std::size_t> ClientSocket::write(std::span<const std::string_view> pieces) {
  if (tls_) return encrypt(pieces);
  return pieces.empty() ? 0 : send(pieces);
}

void ClientSocket::finish() {
  if (tls_) {
    tls_->send_close_notify();
    send_output();
  }
  ::shutdown(socket_.native_handle(), SHUT_WR);
}

ClientSocket::Read ClientSocket::decrypt(asio::mutable_buffer buffer) {
  // The descriptor's number may be another socket's by now.
  if (!is_open()) return {.error = asio::error::operation_aborted};
  if (buffer.size() == 0) return {};
  const bool shaking_hands = tls_->shaking_hands();
  std::size_t size = 0;
  const auto status = tls_->read({static_cast<char*>(buffer.data()), buffer.size()}, size);
  // After the handshake the output is the writer's, who is waiting for room if there is any.
  const bool broken = shaking_hands && !send_output();
  if (broken || status == TlsSession::Status::ended) return {.error = asio::error::eof};
  if (status == TlsSession::Status::done) return {.size = size};
  return {.wait = shaking_hands && backed_up() ? Socket::wait_write : Socket::wait_read};
}

std::optional<std::size_t> ClientSocket::encrypt(std::span<const std::string_view> pieces) {
  thread_local Bytes gathered;
  std::size_t taken = 0;
  std::string_view rest;
  while (send_output()) {
    if (backed_up() || (rest.empty() && pieces.empty())) return taken;
    gathered.clear();
    while (gathered.size() < max_plain_bytes && !(rest.empty() && pieces.empty())) {
      if (rest.empty()) {
        rest = pieces.front();
        pieces = pieces.subspan(1);
      }
      const std::string_view part = rest.substr(0, max_plain_bytes - gathered.size());
      gathered.append(part);
      rest.remove_prefix(part.size());
    }
    tls_->output.reserve(gathered.size() + 128);
    if (!tls_->write(gathered.view())) break;
    taken += gathered.size();
  }
  return std::nullopt;
}

bool ClientSocket::send_output() {
  std::string& output = tls_->output;
  if (output.empty()) return true;
  const auto sent = send(std::array{std::string_view(output)});
  output.erase(0, sent.value_or(output.size()));
  if (output.empty()) output.shrink_to_fit();
  return sent.has_value();
}

std::optional<std::size_t> ClientSocket::send(std::span<const std::string_view> pieces) {
  constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  ssize_t written = 0;
  if (pieces.size() == 1) {
    written = ::send(socket_.native_handle(), pieces[0].data(), pieces[0].size(), flags);
  } else {
    thread_local std::array<iovec, max_pieces> vectors;
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      vectors[i] = {.iov_base = const_cast<char*>(pieces[i].data()), .iov_len = pieces[i].size()};
    }
    msghdr message{};
    message.msg_iov = vectors.data();
    message.msg_iovlen = pieces.size();
    written = ::sendmsg(socket_.native_handle(), &message, flags);
  }
  if (written >= 0) return static_cast<std::size_t>(written);
  return errno == EAGAIN ? std::optional<std::size_t>(0) : std::nullopt;
}

}  // namespace fanhub
