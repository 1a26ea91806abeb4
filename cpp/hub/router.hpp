#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/text_map.hpp"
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

  /// Visits each feed that wants the topic, once.
  template <class Visit>
  void for_each_feed(std::string_view topic, Visit visit) const {
    const auto visit_all = [&](const Index& index, std::string_view key) {
      if (const auto found = index.find(key); found != index.end()) {
        for (Feed* const feed : found->second) visit(*feed);
      }
    };
    if (!exact_.empty()) visit_all(exact_, topic);
    for (const auto& [length, uses] : prefix_lengths_) {
      if (length > topic.size()) break;
      visit_all(prefixes_, topic.substr(0, length));
    }
  }

  /// How many subscribers want the topic, leaving out the one named `sender`.
  [[nodiscard]] std::size_t count_subscribers(std::string_view topic,
                                              std::string_view sender) const;
  [[nodiscard]] Subscriber* named(std::string_view name) const;
  /// Exact topics and prefixes.
  [[nodiscard]] std::size_t topic_count() const { return exact_.size() + prefixes_.size(); }

 private:
  using Index = TextMap<std::vector<Feed*>>;

  void list(Subscriber& subscriber, FeedKey feed_key);
  void unlist(Subscriber& subscriber);

  // Taken to change anything, and by other threads to read. The owning thread reads without it.
  mutable std::mutex mutex_;
  std::map<FeedKey, Feed> feeds_;
  Index exact_;
  Index prefixes_;
  /// How many prefixes have each length.
  std::map<std::size_t, std::size_t> prefix_lengths_;
  TextMap<Subscriber*> names_;
};

}  // namespace fanhub
