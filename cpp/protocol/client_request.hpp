#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hub/subscription_options.hpp"
#include "position/selector.hpp"

namespace fanhub {

/// A topic or a prefix, as a client names it.
struct TopicKey {
  bool is_prefix = false;
  std::string text;

  [[nodiscard]] bool overlaps(const Selector& topics) const;
  auto operator<=>(const TopicKey&) const = default;
};

Selector select(const std::vector<TopicKey>& keys);

/// A message from a client of `/ws`.
struct ClientRequest {
  enum class Op : std::uint8_t { subscribe, unsubscribe, status, invalid };

  Op op = Op::invalid;
  std::vector<TopicKey> keys;
  SubscriptionOptions options;
  /// What is wrong with an invalid one. It has no keys unless all of them could be read.
  std::string problem;
};

ClientRequest parse_request(std::string_view text);

}  // namespace fanhub
