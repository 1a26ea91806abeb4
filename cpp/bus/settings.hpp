#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sync/notifier.hpp"

namespace fanhub::bus {

/// One entry of a node's ACL.
struct AclEntry {
  std::string scheme;
  std::string id;
  int permissions = 0;
};

struct Settings {
  /// Each is host:port, with no brackets around an IPv6 address.
  std::vector<std::string> hosts;
  /// The hosts, for messages.
  std::string name;
  /// Includes the chroot, and has no slash at its end.
  std::string root;
  /// user:password.
  std::optional<std::string> digest;
  std::vector<AclEntry> acl;
  Seconds session_timeout{};
  std::size_t max_listeners = 0;
  /// A flag's key is the id between these.
  std::string flag_prefix;
  std::string flag_suffix;
  bool trust_flag = false;
};

}  // namespace fanhub::bus
