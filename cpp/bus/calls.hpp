#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "sync/future.hpp"

namespace fanhub::bus {

using Time = std::chrono::steady_clock::time_point;

/// A listener as its caller sees it: the id that it waits on, and two futures.
struct PendingReply {
  std::string id;
  Time deadline;
  Seconds timeout{};
  /// Ready once the node exists in ZooKeeper, so that a reply can be published.
  FuturePtr armed;
  /// The reply as a string, false for a timeout, nothing if it was cancelled, or an error.
  FuturePtr ending;
};

/// All that the bus asks of ZooKeeper. Each is about one request's node, except the first.
enum class Call : std::uint8_t {
  make_root,
  create,
  watch,     ///< Reads, and asks to be told of the next change.
  read,      ///< Leaves no watch.
  withdraw,  ///< Deletes at version 0.
  clear,     ///< Deletes at any version.
  set,       ///< Writes at version 0.
};

enum class Status : std::uint8_t {
  ok,
  missing,
  exists,
  changed,  ///< The version is no longer 0.
  lost,     ///< The link broke, so the call may or may not have been carried out.
  denied,
  refused,
};

struct Result {
  Call call{};
  Status status{};
  /// For a read: whether the node is this session's, and whether it has been written to. Its
  /// content proves nothing, since Curator puts the host's address in a new node.
  bool ours = false;
  bool replied = false;
  /// What was read, or why the call failed.
  std::string_view text{};
};

/// The error for a call that ZooKeeper turned down.
inline Error refusal(const Result& result, const std::string& action) {
  if (result.status == Status::denied) {
    return {Fault::access,
            "ZooKeeper's ACL does not let this client " + action + "; check `auth` and `acl`"};
  }
  return {Fault::bus, "ZooKeeper refused to " + action + ": " + std::string(result.text)};
}

/// ZooKeeper and Redis, as the state machines see them. None of these calls back before it returns.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Calls wait in the state machines while this is false, where they are known to be unsent.
  [[nodiscard]] virtual bool connected() const = 0;
  /// Each call gets a result, unless the session ends first. Those of writes come in order.
  virtual void send(Call call, const std::string& id, std::string_view data) = 0;
  /// False if there are no flags. Otherwise `Listeners::on_flag` follows, with the same
  /// PendingReply.
  virtual bool raise_flag(const PendingReply& pending, bool replace) = 0;
  /// Without `remove`, the flag is left to another listener.
  virtual void lower_flag(const std::string& id, bool remove) = 0;
};

}  // namespace fanhub::bus
