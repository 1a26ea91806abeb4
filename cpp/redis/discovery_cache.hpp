#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "redis/address.hpp"
#include "redis/tls.hpp"

namespace fanhub::redis {

/// What one connection has found out about an address, for the others. So one that first opens
/// after the URL's node has died can still find the Cluster. Thread-safe.
class DiscoveryCache {
 public:
  /// The nodes to ask: those `given` and those learnt, with the latest to fail last.
  [[nodiscard]] std::vector<Node> nodes(const std::vector<Node>& given) const;
  /// Replaces what was learnt before.
  void learn(std::vector<Node> nodes);
  void note_failure(const Node& node);

  /// Made once, since loading a trust store takes tens of milliseconds.
  TlsContext tls_context(const Tls& tls);
  /// Has the files read again, in case a certificate has been renewed.
  void forget_tls_context();

 private:
  mutable std::mutex mutex_;
  std::vector<Node> learnt_;
  std::vector<Node> failed_;
  TlsContext tls_context_;
};

}  // namespace fanhub::redis
