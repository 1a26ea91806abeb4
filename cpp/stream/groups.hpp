#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "record/entry.hpp"
#include "redis/connection.hpp"

namespace fanhub::stream {

/// A consumer group's place: `last-delivered-id` and `entries-read`.
struct GroupPlace {
  EntryId id;
  std::int64_t count = unknown_count;
};

/// Reads the reply to XINFO GROUPS.
std::optional<GroupPlace> find_group(redis::ReplyReader& replies, std::string_view group);

/// The answer is empty if there is no such group or stream.
void read_group(redis::Connection& connection, const std::string& key, const std::string& group,
                std::function<void(std::optional<GroupPlace>)> on_place,
                std::function<void(const Error&)> on_error);

/// Creates the group, and its stream if need be. One that exists is moved only with `move`.
void write_group(redis::Connection& connection, const std::string& key, const std::string& group,
                 GroupPlace place, bool move, std::function<void()> on_done,
                 std::function<void(const Error&)> on_error);

}  // namespace fanhub::stream
