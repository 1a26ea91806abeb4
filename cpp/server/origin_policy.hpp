#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sync/log.hpp"

namespace fanhub {

/// Keeps out requests that a foreign web page or an unannounced proxy may be behind.
class OriginPolicy {
 public:
  /// `origins` are as browsers send them, or "*". `hosts` are names without ports, or "*".
  OriginPolicy(std::vector<std::string> origins, std::vector<std::string> hosts, Log& log);

  // Each returns why the request is refused, if it is, and logs that. Thread-safe.

  /// Refuses a page from elsewhere.
  [[nodiscard]] std::optional<std::string> check_origin(std::string_view origin,
                                                        std::string_view host) const;
  /// For a loopback server: refuses a foreign name, which a page may have pointed at 127.0.0.1.
  [[nodiscard]] std::optional<std::string> check_host(std::string_view host) const;
  /// For a private server: refuses a request that has a header that proxies add.
  [[nodiscard]] std::optional<std::string> check_header(std::string_view name) const;

 private:
  [[nodiscard]] std::string refuse(std::string_view kind, const std::string& why) const;

  std::vector<std::string> origins_;
  std::vector<std::string> hosts_;
  Log& log_;
};

}  // namespace fanhub
