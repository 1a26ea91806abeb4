#include "redis/discovery_cache.hpp"

#include <algorithm>
#include <utility>

#include "sync/fork_guard.hpp"

namespace fanhub::redis {

std::shared_ptr<DiscoveryCache> make_discovery_cache() { return make_fork_safe<DiscoveryCache>(); }

std::vector<Node> DiscoveryCache::nodes(const std::vector<Node>& given) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Node> nodes = given;
  for (const Node& node : learnt_) {
    if (std::ranges::find(given, node) == given.end()) nodes.push_back(node);
  }
  for (const Node& node : failed_) {
    if (std::erase(nodes, node) > 0) nodes.push_back(node);
  }
  return nodes;
}

void DiscoveryCache::learn(std::vector<Node> nodes) {
  const std::scoped_lock lock(mutex_);
  learnt_ = std::move(nodes);
}

void DiscoveryCache::note_failure(const Node& node) {
  constexpr std::size_t remembered = 64;
  const std::scoped_lock lock(mutex_);
  std::erase(failed_, node);
  if (failed_.size() == remembered) failed_.erase(failed_.begin());
  failed_.push_back(node);
}

TlsContext DiscoveryCache::tls_context(const Tls& tls) {
  const std::scoped_lock lock(mutex_);
  if (!tls_context_) tls_context_ = make_tls_context(tls);
  return tls_context_;
}

void DiscoveryCache::forget_tls_context() {
  const std::scoped_lock lock(mutex_);
  tls_context_.reset();
}

}  // namespace fanhub::redis
