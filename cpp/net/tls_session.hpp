#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "net/certificate.hpp"

struct ssl_st;

namespace fanhub {

/// The server's side of one TLS connection. It reads from the socket itself, and leaves what is to
/// be sent in `output`. A write that OpenSSL made itself could have to be repeated with the same
/// bytes, which an outbox cannot promise.
class TlsSession {
 public:
  TlsSession(const Certificate& certificate, int descriptor);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();

  enum class Status : std::uint8_t { done, wants_input, ended };
  /// Shakes hands first, if that is still to do. `size` is set when it is done.
  Status read(std::span<char> into, std::size_t& size);
  /// Returns false if the connection is of no more use.
  bool write(std::string_view bytes);
  void send_close_notify();
  [[nodiscard]] bool shaking_hands() const;

  std::string output;

 private:
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace fanhub
