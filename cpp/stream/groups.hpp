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

struct GroupWrite {
  /// A group that exists is moved.
  bool move = false;
  /// A stream that is missing is made. Otherwise nothing is done then.
  bool make_stream = true;
};

/// Adds the command that creates the group. Redis takes a count of 0 only from version 7 on.
void add_group_creation(redis::Commands& commands, const std::string& key, const std::string& group,
                        GroupPlace place, bool make_stream);

/// Creates the group.
void write_group(redis::Connection& connection, const std::string& key, const std::string& group,
                 GroupPlace place, GroupWrite how, std::function<void()> on_done,
                 std::function<void(const Error&)> on_error);

}  // namespace fanhub::stream
