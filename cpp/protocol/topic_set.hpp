#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/client_policy.hpp"
#include "protocol/client_request.hpp"
#include "protocol/client_subscriptions.hpp"
#include "protocol/messages.hpp"

namespace fanhub {

/// The topics, prefixes and patterns that a client of `/ws` has named, and the subscriptions that
/// carry them. A record stays with the subscription that had its topic first, which is how it is
/// sent only once.
class TopicSet {
 public:
  TopicSet(Hub& hub, ClientSubscriptions& subscriptions, Selector allowed, EventFormats formats)
      : hub_(hub), subscriptions_(subscriptions), allowed_(std::move(allowed)), formats_(formats) {}

  struct Added {
    /// For each key, why it was refused, or nothing.
    std::vector<std::string> problems;
    /// Still held. Null if every key was refused.
    ClientSubscription* subscription = nullptr;
    Position position;
  };
  /// Throws if the options are not valid.
  Added add(const std::vector<TopicKey>& keys, const SubscriptionOptions& options);
  void remove(const std::vector<TopicKey>& keys);

  /// The limit that adding these keys would pass, if any, as in "1000 topics".
  [[nodiscard]] std::optional<std::string> limit_passed_by(std::vector<TopicKey> keys,
                                                           std::size_t max_topics) const;
  /// Whether subscriptions that have not joined take too much memory or time for another to be
  /// added.
  [[nodiscard]] bool crowded(std::size_t max_topics) const;
  /// Returns the keys that the gap concerns. What they have missed may now be asked for again.
  std::vector<TopicKey> note_gap(ClientSubscription& subscription, const Gap& gap);

 private:
  using Origin = std::shared_ptr<const TopicStart>;

  [[nodiscard]] std::string problem_of(const TopicKey& key,
                                       const SubscriptionOptions& options) const;
  [[nodiscard]] Exclusions exclusions_on(const Selector& topics) const;
  void note(const TopicKey& key, const Origin& origin);

  Hub& hub_;
  ClientSubscriptions& subscriptions_;
  Selector allowed_;
  EventFormats formats_;
  std::map<TopicKey, Origin> keys_;
  /// Some start has had too many marks to keep.
  bool has_summaries_ = false;
};

}  // namespace fanhub
