#include "hub/router.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

void Router::add(Subscriber& subscriber, FeedKey feed_key) {
  const std::scoped_lock lock(mutex_);
  list(subscriber, std::move(feed_key));
}

void Router::remove(Subscriber& subscriber) {
  const std::scoped_lock lock(mutex_);
  unlist(subscriber);
}

void Router::move(Subscriber& subscriber, FeedKey feed_key) {
  const std::scoped_lock lock(mutex_);
  unlist(subscriber);
  list(subscriber, std::move(feed_key));
}

void Router::list(Subscriber& subscriber, FeedKey feed_key) {
  const auto [place, is_new] = feeds_.try_emplace(std::move(feed_key));
  Feed& feed = place->second;
  if (is_new) {
    feed.feed_key = &place->first;
    for (const std::string& topic : feed.feed_key->topics.exact())
      exact_[topic].feeds.push_back(&feed);
    for (const std::string& prefix : feed.feed_key->topics.prefixes()) {
      prefixes_[prefix].feeds.push_back(&feed);
      ++prefix_lengths_[prefix.size()];
    }
    for (const Pattern& pattern : feed.feed_key->topics.patterns()) patterns_.add(pattern, feed);
  }
  subscriber.feed = &feed;
  subscriber.index_in_feed = feed.members.size();
  feed.members.push_back(&subscriber);
  if (!subscriber.name.empty()) names_[subscriber.name] = &subscriber;
}

void Router::unlist(Subscriber& subscriber) {
  if (named(subscriber.name) == &subscriber) names_.erase(subscriber.name);
  Feed& feed = *subscriber.feed;
  feed.members[subscriber.index_in_feed] = feed.members.back();
  feed.members.back()->index_in_feed = subscriber.index_in_feed;
  feed.members.pop_back();
  if (!feed.members.empty()) return;

  const auto erase = [&feed](Index& index, const std::string& key) {
    const auto found = index.find(key);
    std::erase(found->second.feeds, &feed);
    if (found->second.feeds.empty()) index.erase(found);
  };
  for (const std::string& topic : feed.feed_key->topics.exact()) erase(exact_, topic);
  for (const std::string& prefix : feed.feed_key->topics.prefixes()) {
    erase(prefixes_, prefix);
    if (--prefix_lengths_[prefix.size()] == 0) prefix_lengths_.erase(prefix.size());
  }
  for (const Pattern& pattern : feed.feed_key->topics.patterns()) patterns_.remove(pattern, feed);
  feeds_.erase(feeds_.find(*feed.feed_key));
}

void Router::find_feeds(std::string_view topic, std::vector<Feed*>& feeds) const {
  feeds.clear();
  const auto add = [&](const TopicFeeds& match) {
    feeds.insert(feeds.end(), match.feeds.begin(), match.feeds.end());
    return true;
  };
  for_each_match(topic, add);
  if (!has_patterns()) return;
  std::vector<const TopicFeeds*> matches;
  patterns_.find(topic, matches);
  for (const TopicFeeds* const match : matches) add(*match);
  std::ranges::sort(feeds);
  feeds.erase(std::ranges::unique(feeds).begin(), feeds.end());
}

std::size_t Router::count_subscribers(std::string_view topic, std::string_view sender) const {
  const std::scoped_lock lock(mutex_);
  const Subscriber* const skipped = named(sender);
  std::size_t count = 0;
  thread_local std::vector<Feed*> feeds;
  find_feeds(topic, feeds);
  for (const Feed* const feed : feeds) {
    count += feed->members.size() - (skipped != nullptr && skipped->feed == feed ? 1 : 0);
  }
  return count;
}

Subscriber* Router::named(std::string_view name) const {
  const auto found = name.empty() ? names_.end() : names_.find(name);
  return found == names_.end() ? nullptr : found->second;
}

}  // namespace fanhub
