#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/text_map.hpp"
#include "hub/subscriber.hpp"

namespace fanhub {

/// The feeds that name one topic or one prefix.
struct TopicFeeds {
  std::vector<Feed*> feeds;
  // The distributor works out the audiences once for each page, and keeps them here.
  mutable std::uint64_t page = 0;
  mutable std::vector<std::uint32_t> audiences;
};

/// Finds the feeds that want a topic. A topic is here only while it has subscribers.
/// Only `count_subscribers` may be called from other threads.
class Router {
 public:
  void add(Subscriber& subscriber, FeedKey feed_key);
  void remove(Subscriber& subscriber);
  /// Both in one step, so that `count_subscribers` never misses a topic that the subscriber keeps.
  void move(Subscriber& subscriber, FeedKey feed_key);

  /// Visits each entry that matches the topic, the most specific first, until `visit` returns
  /// false. No feed is in two of them.
  template <class Visit>
  void for_each_match(std::string_view topic, Visit visit) const {
    const auto goes_on = [&](const Index& index, std::string_view key) {
      const auto found = index.find(key);
      return found == index.end() || visit(found->second);
    };
    if (!exact_.empty() && !goes_on(exact_, topic)) return;
    if (prefixes_.empty()) return;
    for (auto at = prefix_lengths_.lower_bound(topic.size()); at != prefix_lengths_.end(); ++at) {
      if (!goes_on(prefixes_, topic.substr(0, at->first))) return;
    }
  }

  /// The most specific, or null. Topics with the same one go to the same feeds.
  [[nodiscard]] const TopicFeeds* best_match(std::string_view topic) const {
    const TopicFeeds* first = nullptr;
    for_each_match(topic, [&](const TopicFeeds& match) {
      first = &match;
      return false;
    });
    return first;
  }

  /// How many subscribers want the topic, leaving out the one named `sender`.
  [[nodiscard]] std::size_t count_subscribers(std::string_view topic,
                                              std::string_view sender) const;
  [[nodiscard]] Subscriber* named(std::string_view name) const;
  /// Exact topics and prefixes.
  [[nodiscard]] std::size_t topic_count() const { return exact_.size() + prefixes_.size(); }

 private:
  using Index = TextMap<TopicFeeds>;

  void list(Subscriber& subscriber, FeedKey feed_key);
  void unlist(Subscriber& subscriber);

  // Taken to change anything, and by other threads to read. The owning thread reads without it.
  mutable std::mutex mutex_;
  std::map<FeedKey, Feed> feeds_;
  Index exact_;
  Index prefixes_;
  /// How many prefixes have each length.
  std::map<std::size_t, std::size_t, std::greater<>> prefix_lengths_;
  TextMap<Subscriber*> names_;
};

}  // namespace fanhub
