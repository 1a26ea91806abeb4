#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fanhub {

/// A checksum of a stream's key, which stands for the stream in a hub and in positions.
using StreamTag = std::uint64_t;
StreamTag tag_of(std::string_view key);

/// The stream of records that cannot be read again from one: dispatched ones, and snapshots.
inline constexpr StreamTag no_stream = std::numeric_limits<StreamTag>::max();

/// The most that a hub reads.
inline constexpr std::size_t max_streams = 10'000;
/// With no more than this, each can have a connection, and a mark in every event.
inline constexpr std::size_t few_streams = 16;

/// Which streams a hub reads: those that are listed, or else all that it finds with a prefix.
struct StreamKeys {
  std::vector<std::string> listed;
  std::optional<std::string> prefix{};

  [[nodiscard]] bool contain(std::string_view key) const {
    return prefix ? key.starts_with(*prefix) : std::ranges::find(listed, key) != listed.end();
  }
  [[nodiscard]] bool only_one() const { return listed.size() == 1; }
  [[nodiscard]] bool may_be_many() const { return prefix || listed.size() > few_streams; }
};

/// What to add to the message that a stream is missing, if its key looks like a pattern.
std::string hint_at_prefix(std::string_view key);
/// For the warning that a prefix has none. `where` is the database.
std::string describe_no_stream(std::string_view prefix, std::string_view where);
/// For the error that a prefix has more than `max_streams`.
std::string describe_too_many(std::string_view prefix);

}  // namespace fanhub
