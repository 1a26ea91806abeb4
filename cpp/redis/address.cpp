#include "redis/address.hpp"

namespace fanhub::redis {

std::string Node::name() const {
  if (!path.empty()) return path;
  return (!host.contains(':') ? host : '[' + host + ']') + ':' + std::to_string(port);
}

std::string Address::name() const {
  std::string name;
  for (const Node& node : nodes) name.append(name.empty() ? "" : ",").append(node.name());
  return sentinel ? name + '/' + sentinel->service : name;
}

}  // namespace fanhub::redis
