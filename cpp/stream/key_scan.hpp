#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>

#include "redis/connection.hpp"

namespace fanhub::stream {

/// The streams that a search has found in a database.
struct StreamList {
  std::set<std::string> keys;
  /// It has looked at every key.
  bool complete = false;
  /// Why it could not go on, as for want of the permission to SCAN.
  std::optional<Error> failure;
};

struct ScanLimits {
  /// Each looks at about 1,000 keys of any type.
  std::size_t steps;
  std::size_t streams;
};

/// Searches with SCAN, a step at a time, and on a Cluster master by master.
void list_streams(redis::Connection& connection, ScanLimits limits,
                  std::function<void(const StreamList&)> on_done);

/// For the message that a stream is missing. It looks only briefly, and passes on the words that
/// say where it is missing, as in: in database 0, which has the streams "a" and "b".
void describe_database(redis::Connection& connection, int database,
                       std::function<void(const std::string&)> on_done);

}  // namespace fanhub::stream
