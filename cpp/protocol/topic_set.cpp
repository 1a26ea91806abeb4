#include "protocol/topic_set.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {
namespace {

constexpr std::size_t max_depth = 64;

void keep_earlier(Position& kept, const Position& other) {
  for (auto& [stream, mark] : kept) {
    const auto found = other.find(stream);
    if (found != other.end() && found->second.precedes(mark)) mark = found->second;
  }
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
  feed_key.format = formats_.of(options);
  std::vector<ClientSubscription*> overlapping;
  for (const auto& subscription : subscriptions_.all()) {
    if (feed_key.topics.overlaps(subscription->feed_key().topics))
      overlapping.push_back(subscription.get());
  }
  if (!overlapping.empty())
    feed_key.exclusions = std::make_shared<Exclusions>(exclusions_on(feed_key.topics));
  added.subscription = &subscriptions_.add(std::move(spec));

  for (ClientSubscription* const other : overlapping) {
    added.subscription->depth = std::max(added.subscription->depth, other->depth + 1);
  }
  auto origin = std::make_shared<TopicStart>(
      TopicStart::at(hub_.position(*added.subscription), taken.size()));
  origin->snapshot = options.snapshot;
  has_summaries_ = has_summaries_ || origin->rest.id;
  Position start = subscriptions_.position(*added.subscription);
  for (const TopicKey& key : taken) note(key, origin);

  // Some of its records come through other subscriptions, which may be behind.
  for (ClientSubscription* const subscription : overlapping) {
    keep_earlier(start, subscriptions_.position(*subscription));
  }
  added.position = std::move(start);
  return added;
}

std::string TopicSet::problem_of(const TopicKey& key, const SubscriptionOptions& options) const {
  if (!key.overlaps(allowed_)) {
    return key.kind == TopicKey::Kind::topic
               ? "this client may not read that topic"
               : "this client may read no topic with that " + std::string(key.name());
  }
  for (const auto& subscription : subscriptions_.all()) {
    const FeedKey& other = subscription->feed_key();
    std::string_view differs;
    if (subscription->backlog().period() != options.throttle) differs = "throttle";
    if (other.format != formats_.of(options)) differs = "time";
    if (other.latest != options.latest) differs = "latest";
    if (other.where != options.where) differs = "where";
    if (!differs.empty() && key.overlaps(other.topics))
      return "it overlaps a subscription with another value of " + std::string(differs);
  }
  if (options.since.empty() || !has_summaries_) return {};
  // It is not known which of its records the socket has had.
  const Selector topics = select({key});
  const auto is_in_the_way = [&](const auto& known) {
    return known.second->rest.id && known.first.overlaps(topics);
  };
  if (std::ranges::any_of(keys_, is_in_the_way)) {
    return "among so many streams, a request with since cannot overlap another; put both into one";
  }
  return {};
}

Exclusions TopicSet::exclusions_on(const Selector& topics) const {
  Exclusions exclusions;
  for (const auto& [key, origin] : keys_) {
    if (!key.overlaps(topics)) continue;
    if (key.kind == TopicKey::Kind::match) {
      exclusions.patterns.emplace_back(Pattern::parse(key.text), origin);
    } else {
      (key.kind == TopicKey::Kind::prefix ? exclusions.prefixes : exclusions.exact)[key.text] =
          origin;
    }
  }
  return exclusions;
}

void TopicSet::note(const TopicKey& key, const Origin& origin) {
  Origin& known = keys_.try_emplace(key, origin).first->second;
  if (known == origin) return;
  auto both = std::make_shared<TopicStart>(*known);
  both->snapshot = both->snapshot || origin->snapshot;
  both->keep_earlier(*origin);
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

std::optional<std::string> TopicSet::limit_passed_by(std::vector<TopicKey> keys,
                                                     std::size_t max_topics) const {
  std::erase_if(keys, [this](const TopicKey& key) { return keys_.contains(key); });
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  if (keys_.size() + keys.size() > max_topics) return std::to_string(max_topics) + " topics";
  const auto patterns = static_cast<std::size_t>(
      std::distance(keys_.lower_bound({.kind = TopicKey::Kind::match, .text = {}}), keys_.end()));
  if (patterns + count_patterns(keys) <= Limits::max_patterns) return std::nullopt;
  return std::to_string(Limits::max_patterns) + " patterns";
}

bool TopicSet::crowded(std::size_t max_topics) const {
  std::size_t size = 0;
  for (const auto& subscription : subscriptions_.all()) {
    // Each record is checked against every subscription that matches it.
    if (subscription->depth >= max_depth) return true;
    const FeedKey& key = subscription->feed_key();
    // A value in a filter takes up to 40 bytes for the two of its text.
    size += 2 + key.topics.size() + (key.where.text().size() / 16);
    if (key.exclusions)
      size += 2 * (key.exclusions->exact.size() + key.exclusions->prefixes.size() +
                   key.exclusions->patterns.size());
  }
  // Enough for each topic to resume from a place of its own, beside a prefix over all of them.
  return size > (8 * max_topics) + (4 * allowed_.size());
}

std::vector<TopicKey> TopicSet::note_gap(ClientSubscription& subscription, const Gap& gap) {
  Position sent = subscriptions_.position(subscription);
  // Deletions may lie ahead, among records that are still to come.
  if (gap.stream != no_stream && gap.cause != Gap::Cause::deleted) {
    const auto mark = sent.find(gap.stream);
    if (mark != sent.end() && mark->second.id < gap.until) mark->second = {.id = gap.until};
  }
  const TopicStart resumed = TopicStart::at(sent, keys_.size());
  has_summaries_ = has_summaries_ || resumed.rest.id;
  std::vector<TopicKey> keys;
  std::map<Origin, Origin> moved;
  for (auto& [key, origin] : keys_) {
    if (!key.overlaps(subscription.feed_key().topics)) continue;
    keys.push_back(key);
    Origin& later = moved[origin];
    if (!later) {
      TopicStart start{.marks = origin->marks, .rest = origin->rest};
      start.keep_later(resumed);
      later = std::make_shared<TopicStart>(std::move(start));
    }
    origin = later;
  }
  return keys;
}

}  // namespace fanhub
