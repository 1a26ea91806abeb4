#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "os/asio.hpp"
#include "redis/address.hpp"

namespace fanhub::redis {

/// Bytes to and from one node, over TCP, TLS or a Unix socket. It has no timeouts. Each callback
/// must keep it alive, and is called even after `close`.
class Transport {
 public:
  using OnOpen = std::function<void(const std::optional<std::string>& problem)>;
  using OnBytes = std::function<void(const ErrorCode& error, std::size_t size)>;

  /// The address and the node must outlive it.
  Transport(const Executor& executor, const Address& address, const Node& node);
  ~Transport();

  void open(OnOpen on_open);
  void read_some(std::span<char> buffer, OnBytes on_read);
  void write_some(std::string_view bytes, OnBytes on_written);
  void close();

  /// Whether the node has accepted the connection, whatever has happened since.
  [[nodiscard]] bool reached() const { return reached_; }
  [[nodiscard]] static std::string describe(const ErrorCode& error);

 private:
  struct Parts;

  void connect(OnOpen on_open, const std::string& last_problem);
  void shake_hands(OnOpen on_open);

  const Address& address_;
  const Node& node_;
  std::unique_ptr<Parts> parts_;
  bool reached_ = false;
  bool closed_ = false;
};

}  // namespace fanhub::redis
