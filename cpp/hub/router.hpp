#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/text_map.hpp"
#include "hub/pattern_index.hpp"
#include "hub/subscriber.hpp"

namespace fanhub {

/// Finds the feeds that want a topic. A topic is here only while it has subscribers.
/// Only `count_subscribers` may be called from other threads.
class Router {
 public:
  void add(Subscriber& subscriber, FeedKey feed_key);
  void remove(Subscriber& subscriber);
  /// Both in one step, so that `count_subscribers` never misses a topic that the subscriber keeps.
  void move(Subscriber& subscriber, FeedKey feed_key);

  /// Replaces `feeds` with those that want the topic, each once.
  void find_feeds(std::string_view topic, std::vector<Feed*>& feeds) const;

  /// The most specific topic or prefix that matches, or null. It implies the others that do.
  [[nodiscard]] const TopicFeeds* best_match(std::string_view topic) const {
    const TopicFeeds* first = nullptr;
    for_each_match(topic, [&](const TopicFeeds& match) {
      first = &match;
      return false;
    });
    return first;
  }

  [[nodiscard]] bool has_patterns() const { return patterns_.size() > 0; }
  /// As `PatternIndex::find`.
  void find_patterns(std::string_view topic, std::vector<const TopicFeeds*>& matches) const {
    patterns_.find(topic, matches);
  }

  /// How many subscribers want the topic, leaving out the one named `sender`.
  [[nodiscard]] std::size_t count_subscribers(std::string_view topic,
                                              std::string_view sender) const;
  [[nodiscard]] Subscriber* named(std::string_view name) const;
  /// Exact topics, prefixes and patterns.
  [[nodiscard]] std::size_t topic_count() const {
    return exact_.size() + prefixes_.size() + patterns_.size();
  }

 private:
  using Index = TextMap<TopicFeeds>;

  /// Visits each topic or prefix that matches, the most specific first, until `visit` returns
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

  void list(Subscriber& subscriber, FeedKey feed_key);
  void unlist(Subscriber& subscriber);

  // Taken to change anything, and by other threads to read. The owning thread reads without it.
  mutable std::mutex mutex_;
  std::map<FeedKey, Feed> feeds_;
  Index exact_;
  Index prefixes_;
  PatternIndex patterns_;
  /// How many prefixes have each length.
  std::map<std::size_t, std::size_t, std::greater<>> prefix_lengths_;
  TextMap<Subscriber*> names_;
};

}  // namespace fanhub
