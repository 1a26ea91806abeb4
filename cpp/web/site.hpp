#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "web/certificate.hpp"
#include "web/gate.hpp"
#include "web/metrics.hpp"
#include "web/terms.hpp"

namespace fanhub::web {

struct File {
  std::string content_type;
  std::string body;
};

/// How a server that listens is set up.
struct Site {
  /// By path.
  std::map<std::string, File, std::less<>> files;
  /// Whether requests may come through a proxy.
  bool is_public = false;
  bool on_loopback = true;
  /// Where requests for records and metrics go to be authorized. If null, all are.
  std::shared_ptr<Petitions> petitions;
  std::optional<Certificate> certificate;
  bool compress = false;
  std::size_t max_connections = 0;
  Limits limits;
  /// Shared with the other workers on the port, if there are any.
  std::optional<Board> board;
  std::size_t worker = 0;
};

}  // namespace fanhub::web
