#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "groups/consumer_options.hpp"
#include "groups/group_commands.hpp"
#include "groups/read_scheduler.hpp"
#include "hub/live_streams.hpp"
#include "record/quote.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// What a hub lends to each consumer.
struct ConsumerDependencies {
  Executor executor;
  const HubSettings& settings;
  const LiveStreams& streams;
  const redis::Address& address;
  redis::Connection& writer;
  Log& log;
  /// Has `GroupConsumer::advance` called on the I/O thread. Thread-safe.
  std::function<void()> wake;
  /// Null if each consumer reads on a connection of its own.
  ReadScheduler* scheduler = nullptr;
};

/// What a consumer shares with its parts.
struct ConsumerContext : ConsumerDependencies {
  ConsumerOptions options;
  stream::GroupCommands commands;

  [[nodiscard]] std::string name() const { return "group " + quote(options.group); }

  /// For a request that will be made again.
  void warn(const Error& error) const {
    log.write(Level::warning, "group", [&] { return name() + ": " + error.what() + "; retrying"; });
  }
};

}  // namespace fanhub
