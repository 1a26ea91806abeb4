#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace fanhub::redis {

/// Where one server listens.
struct Node {
  std::string host{};
  std::uint16_t port = 0;
  /// A Unix socket, used in place of the host if it is not empty.
  std::string path{};

  [[nodiscard]] std::string name() const;
  bool operator==(const Node&) const = default;
};

struct Credentials {
  std::optional<std::string> username{};
  std::optional<std::string> password{};
};

/// Empty texts are not used.
struct Tls {
  bool check_chain = true;
  bool check_name = true;
  /// The name that certificates must have, in place of each server's own.
  std::string server_name;
  std::string ca_file;
  std::string ca_folder;
  std::string ca_text;
  std::string certificate_file;
  std::string key_file;
  std::string key_password;
};

struct Sentinel {
  /// Its name for the master.
  std::string service;
  Credentials credentials;
};

class CredentialRequests;
class DiscoveryCache;
std::shared_ptr<DiscoveryCache> make_discovery_cache();

/// How to reach one Redis, whether that is a server, a master that Sentinels name, or a Cluster.
struct Address {
  /// The server, the Sentinels, or any nodes of the Cluster. Never empty.
  std::vector<Node> nodes;
  Credentials credentials{};
  /// If set, each link asks here for its credentials instead.
  std::shared_ptr<CredentialRequests> credential_requests{};
  int database = 0;
  /// How long Redis may be silent when an answer is due.
  std::chrono::duration<double> timeout{};
  std::optional<Tls> tls{};
  std::optional<Sentinel> sentinel{};
  /// Shared by all copies.
  std::shared_ptr<DiscoveryCache> discovery_cache = make_discovery_cache();

  /// For messages: it has no secret.
  [[nodiscard]] std::string name() const;
};

}  // namespace fanhub::redis
