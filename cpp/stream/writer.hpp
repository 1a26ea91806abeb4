#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "record/entry.hpp"
#include "redis/commands.hpp"
#include "sync/future.hpp"

namespace fanhub::redis {
class Connection;
}

namespace fanhub::stream {

/// With `maxlen`, Redis trims the stream to about that many entries. With `ms`, the id is of that
/// time and not of Redis's clock, which needs Redis 7.
void add_entry(redis::Commands& commands, std::string_view key, const Entry& entry,
               std::optional<std::int64_t> maxlen, std::optional<std::uint64_t> ms);

/// Sends what `add_entry` built. The outcome is the list of ids. A stream gets the entries of all
/// calls on one connection in the order of the calls.
void write_entries(redis::Connection& connection, redis::Commands commands, const Promise& promise);

}  // namespace fanhub::stream
