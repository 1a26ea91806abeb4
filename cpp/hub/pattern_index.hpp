#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/text_map.hpp"
#include "position/pattern.hpp"

namespace fanhub {

struct Feed;

/// The feeds that name one topic, prefix or pattern.
struct TopicFeeds {
  std::vector<Feed*> feeds;
  // The distributor works out the audiences once for each page, and keeps them here.
  mutable std::uint64_t page = 0;
  mutable std::vector<std::uint32_t> audiences;
};

/// Feeds by pattern, in a tree of levels, so that a topic costs only the branches that it matches.
class PatternIndex {
 public:
  void add(const Pattern& pattern, Feed& feed);
  void remove(const Pattern& pattern, Feed& feed);
  /// Appends the feeds of each pattern that matches.
  void find(std::string_view topic, std::vector<const TopicFeeds*>& matches) const;
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  struct Node {
    using Children = TextMap<std::unique_ptr<Node>>;

    Children& children(const Pattern::Level& level) { return level.is_start ? starts : exact; }
    TopicFeeds& ending(const Pattern& pattern) { return pattern.open ? open : closed; }

    Children exact;
    Children starts;
    /// No key of `starts` is longer.
    std::size_t longest_start = 0;
    /// Of the patterns whose last level this is.
    TopicFeeds closed;
    TopicFeeds open;
  };

  /// Returns whether the node is left empty.
  bool remove(Node& node, const Pattern& pattern, std::size_t depth, Feed& feed);
  /// The topic's next level starts at `begin`, unless that is past its end.
  static void find(const Node& node, std::string_view topic, std::size_t begin,
                   std::vector<const TopicFeeds*>& matches);
  Node& root_of(const Pattern& pattern) { return pattern.hides_dollar ? without_dollar_ : root_; }

  Node root_;
  Node without_dollar_;
  std::size_t size_ = 0;
};

}  // namespace fanhub
