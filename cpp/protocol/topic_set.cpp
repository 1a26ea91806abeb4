#include "protocol/topic_set.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {
namespace {

constexpr std::size_t max_depth = 64;

std::size_t size_of(const Selector& topics) {
  return topics.exact().size() + topics.prefixes().size();
}

}  // namespace

TopicSet::Added TopicSet::add(const std::vector<TopicKey>& keys,
                              const SubscriptionOptions& options) {
  SubscriptionSpec spec = options.resolve(hub_.settings());
  Added added;
  std::vector<TopicKey> taken;
  for (const TopicKey& key : keys) {
    if (added.problems.emplace_back(problem_of(key, options)).empty()) taken.push_back(key);
  }
  if (taken.empty()) return added;

  FeedKey& feed_key = spec.feed_key;
  feed_key.topics = select(taken) & allowed_;
  feed_key.format = format_;
  std::vector<ClientSubscription*> overlapping;
  for (const auto& subscription : subscriptions_.all()) {
    if (!(feed_key.topics & subscription->feed_key().topics).empty())
      overlapping.push_back(subscription.get());
  }
  if (!overlapping.empty())
    feed_key.exclusions = std::make_shared<Exclusions>(exclusions_on(feed_key.topics));
  added.subscription = &subscriptions_.add(std::move(spec));

  for (ClientSubscription* const other : overlapping) {
    added.subscription->depth = std::max(added.subscription->depth, other->depth + 1);
  }

  Position start = hub_.position(*added.subscription);
  auto origin = std::make_shared<TopicStart>();
  origin->snapshot = options.snapshot;
  for (const Mark& mark : start) origin->after.push_back(mark.id);
  for (const TopicKey& key : taken) note(key, origin);

  // Some of its records come through other subscriptions, which may be behind.
  for (ClientSubscription* const subscription : overlapping) {
    const Position other = subscriptions_.position(*subscription);
    for (std::size_t i = 0; i < start.size(); ++i) {
      if (other[i].id < start[i].id) start[i] = other[i];
    }
  }
  added.position = subscriptions_.text_of(start);
  return added;
}

std::string TopicSet::problem_of(const TopicKey& key, const SubscriptionOptions& options) const {
  if (!key.overlaps(allowed_)) {
    return key.is_prefix ? "this client may read no topic with that prefix"
                         : "this client may not read that topic";
  }
  const bool conflict = std::ranges::any_of(subscriptions_.all(), [&](const auto& subscription) {
    return subscription->feed_key().latest != options.latest &&
           key.overlaps(subscription->feed_key().topics);
  });
  return conflict ? "it overlaps a subscription with another value of latest" : "";
}

Exclusions TopicSet::exclusions_on(const Selector& topics) const {
  Exclusions exclusions;
  for (const auto& [key, origin] : keys_) {
    if (key.overlaps(topics))
      (key.is_prefix ? exclusions.prefixes : exclusions.exact)[key.text] = origin;
  }
  return exclusions;
}

void TopicSet::note(const TopicKey& key, const Origin& origin) {
  Origin& known = keys_.try_emplace(key, origin).first->second;
  if (known == origin) return;
  auto both = std::make_shared<TopicStart>(*known);
  both->snapshot = both->snapshot || origin->snapshot;
  for (std::size_t i = 0; i < both->after.size(); ++i) {
    both->after[i] = std::min(both->after[i], origin->after[i]);
  }
  if (*both != *known) known = std::move(both);
}

void TopicSet::remove(const std::vector<TopicKey>& keys) {
  std::size_t removed = 0;
  for (const TopicKey& key : keys) removed += keys_.erase(key);
  if (removed == 0) return;
  std::vector<TopicKey> kept;
  kept.reserve(keys_.size());
  for (const auto& [key, origin] : keys_) kept.push_back(key);
  subscriptions_.keep_only(select(kept));
}

std::size_t TopicSet::size_with(std::vector<TopicKey> keys) const {
  std::erase_if(keys, [this](const TopicKey& key) { return keys_.contains(key); });
  std::ranges::sort(keys);
  return keys_.size() + keys.size() - std::ranges::unique(keys).size();
}

bool TopicSet::crowded(std::size_t max_topics) const {
  std::size_t size = 0;
  for (const auto& subscription : subscriptions_.all()) {
    // Each record is checked against every subscription that matches it.
    if (subscription->depth >= max_depth) return true;
    const FeedKey& key = subscription->feed_key();
    size += 2 + size_of(key.topics);
    if (key.exclusions)
      size += 2 * (key.exclusions->exact.size() + key.exclusions->prefixes.size());
  }
  // Enough for each topic to resume from a place of its own, beside a prefix over all of them.
  return size > (8 * max_topics) + (4 * size_of(allowed_));
}

std::vector<TopicKey> TopicSet::note_gap(ClientSubscription& subscription, const Gap& gap) {
  Position sent = subscriptions_.position(subscription);
  // Deletions may lie ahead, among records that are still to come.
  if (gap.stream != no_stream && gap.cause != Gap::Cause::deleted) {
    sent[gap.stream].id = std::max(sent[gap.stream].id, gap.until);
  }
  std::vector<TopicKey> keys;
  std::map<Origin, Origin> moved;
  for (auto& [key, origin] : keys_) {
    if (!key.overlaps(subscription.feed_key().topics)) continue;
    keys.push_back(key);
    Origin& later = moved[origin];
    if (!later) {
      TopicStart start{.after = origin->after};
      for (std::size_t i = 0; i < sent.size(); ++i)
        start.after[i] = std::max(start.after[i], sent[i].id);
      later = std::make_shared<TopicStart>(std::move(start));
    }
    origin = later;
  }
  return keys;
}

}  // namespace fanhub
