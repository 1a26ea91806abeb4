#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace fanhub::redis {

struct Address {
  std::string host;
  std::uint16_t port = 0;
  /// A Unix socket, used in place of the host if it is not empty.
  std::string path;
  std::optional<std::string> username;
  std::optional<std::string> password;
  int database = 0;
  /// How long Redis may be silent when an answer is due.
  std::chrono::duration<double> timeout{};

  /// For messages: it has no secret.
  [[nodiscard]] std::string name() const {
    if (!path.empty()) return path;
    return (host.find(':') == std::string::npos ? host : '[' + host + ']') + ':' +
           std::to_string(port);
  }
};

}  // namespace fanhub::redis
