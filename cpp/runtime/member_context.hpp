#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "base/log.hpp"
#include "record/json_writer.hpp"
#include "runtime/settings.hpp"
#include "runtime/work.hpp"
#include "stream/membership.hpp"

namespace fanhub {

/// What a hub lends to each member.
struct Surroundings {
  Executor executor;
  const Settings& settings;
  const redis::Address& address;
  redis::Connection& writer;
  Log& log;
  /// Has `Member::attend` called on the I/O thread. Thread-safe.
  std::function<void()> summon;
};

/// What a member shares with its parts.
struct MemberContext : Surroundings {
  Work work;
  std::size_t stream_index;
  stream::Membership membership;

  [[nodiscard]] std::string name() const { return "group " + quote(work.group); }

  /// For a request that will be made again.
  void warn(const Error& error) const {
    log.write(Level::warning, "group", [&] { return name() + ": " + error.what() + "; retrying"; });
  }
};

}  // namespace fanhub
