#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "hub/subscription_options.hpp"
#include "protocol/topic_key.hpp"

namespace fanhub {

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
