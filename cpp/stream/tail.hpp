#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include "record/entry.hpp"
#include "redis/connection.hpp"

namespace fanhub::stream {

/// Reading a stream backwards, a page at a time.
struct Tail {
  std::string key;
  /// The newest entry to read.
  EntryId from;
  std::size_t limit;
  /// Gets entries newest first, and returns whether it wants more.
  std::function<bool(std::span<const Entry>)> on_entries;
  std::function<void()> on_done;
  std::function<void(const Error&)> on_error;
};

void read_tail(redis::Connection& connection, Tail tail);

}  // namespace fanhub::stream
