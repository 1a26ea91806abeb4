#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "redis/connection.hpp"

namespace fanhub::stream {

/// Names and values.
using HashFields = std::vector<std::pair<std::string, std::string>>;

void read_hash(redis::Connection& connection, const std::string& key,
               std::function<void(const HashFields&)> on_fields,
               std::function<void(const Error&)> on_error);

/// Sets all of the fields or none. There must be at least one.
void write_hash(redis::Connection& connection, const std::string& key, const HashFields& fields,
                std::function<void()> on_done, std::function<void(const Error&)> on_error);

/// The answer says, for each of the names, whether this call removed it. There must be at least
/// one.
void remove_from_hash(redis::Connection& connection, const std::string& key,
                      const std::vector<std::string>& names,
                      std::function<void(const std::vector<bool>&)> on_done,
                      std::function<void(const Error&)> on_error);

}  // namespace fanhub::stream
