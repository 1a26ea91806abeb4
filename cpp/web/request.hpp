#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hub/selector.hpp"
#include "web/options.hpp"

namespace fanhub::web {

/// A topic or a prefix, as a client names it.
struct Key {
  bool is_prefix = false;
  std::string text;

  [[nodiscard]] bool overlaps(const Selector& topics) const;
  auto operator<=>(const Key&) const = default;
};

Selector select(const std::vector<Key>& keys);

/// A message from a client of `/ws`.
struct Request {
  enum class Op : std::uint8_t { subscribe, unsubscribe, status, invalid };

  Op op = Op::invalid;
  std::vector<Key> keys;
  Options options;
  /// What is wrong with an invalid one. It has no keys unless all of them could be read.
  std::string problem;
};

Request parse_request(std::string_view text);

}  // namespace fanhub::web
