#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "net/certificate.hpp"
#include "protocol/client_policy.hpp"
#include "server/metrics.hpp"
#include "server/pending_requests.hpp"

namespace fanhub {

struct File {
  std::string content_type;
  std::string body;
};

/// How a server that listens is set up.
struct ServerConfig {
  /// By path.
  std::map<std::string, File, std::less<>> files;
  /// Whether requests may come through a proxy.
  bool is_public = false;
  bool on_loopback = true;
  /// Where requests for records and metrics go to be authorized. If null, all are.
  std::shared_ptr<AuthRequests> auth_requests;
  std::shared_ptr<QueryRequests> query_requests;
  std::optional<Certificate> certificate;
  bool compress = false;
  std::size_t max_connections = 0;
  Limits limits;
  /// Shared with the other workers on the port, if there are any.
  std::optional<SharedMetrics> shared_metrics;
  std::size_t worker = 0;
};

}  // namespace fanhub
