#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/error.hpp"
#include "redis/connection.hpp"

namespace fanhub::stream {

/// The keys that a scan has found in a database.
struct KeyList {
  std::set<std::string> keys;
  /// It has looked at every key.
  bool complete = false;
  /// Why it could not go on, as for want of the permission to SCAN.
  std::optional<Error> failure{};
};

struct ScanOptions {
  /// How the keys start and end, and their type in Redis.
  std::string start{};
  std::string end{};
  std::string type = "stream";
  /// It gives up after looking at about so many keys of any kind, or on finding more than `most`.
  std::size_t looks = std::numeric_limits<std::size_t>::max();
  std::size_t most = std::numeric_limits<std::size_t>::max();
  /// With a timer it rests between steps, so that Redis works for it a fifth of the time at most.
  Timer* timer = nullptr;
};

/// Searches with SCAN, a step at a time, and on a Cluster master by master.
void scan_keys(redis::Connection& connection, ScanOptions options,
               std::function<void(KeyList)> on_done);

/// For the message that a stream is missing. It looks only briefly, and passes on the words that
/// say where it is missing, as in: in database 0, whose streams are "a", "b".
void describe_database(redis::Connection& connection, int database,
                       std::function<void(const std::string&)> on_done);

}  // namespace fanhub::stream
