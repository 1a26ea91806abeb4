#include "hub/pattern_index.hpp"

#include <algorithm>

namespace fanhub {

void PatternIndex::add(const Pattern& pattern, Feed& feed) {
  Node* node = &root_of(pattern);
  for (const Pattern::Level& level : pattern.levels) {
    if (level.is_start) node->longest_start = std::max(node->longest_start, level.text.size());
    std::unique_ptr<Node>& child = node->children(level)[level.text];
    if (!child) child = std::make_unique<Node>();
    node = child.get();
  }
  std::vector<Feed*>& feeds = node->ending(pattern).feeds;
  size_ += feeds.empty() ? 1 : 0;
  feeds.push_back(&feed);
}

void PatternIndex::remove(const Pattern& pattern, Feed& feed) {
  remove(root_of(pattern), pattern, 0, feed);
}

bool PatternIndex::remove(Node& node, const Pattern& pattern, std::size_t depth, Feed& feed) {
  if (depth == pattern.levels.size()) {
    std::vector<Feed*>& feeds = node.ending(pattern).feeds;
    std::erase(feeds, &feed);
    size_ -= feeds.empty() ? 1 : 0;
  } else {
    Node::Children& children = node.children(pattern.levels[depth]);
    const auto child = children.find(pattern.levels[depth].text);
    if (remove(*child->second, pattern, depth + 1, feed)) children.erase(child);
  }
  return node.exact.empty() && node.starts.empty() && node.closed.feeds.empty() &&
         node.open.feeds.empty();
}

void PatternIndex::find(std::string_view topic, std::vector<const TopicFeeds*>& matches) const {
  find(root_, topic, 0, matches);
  if (!topic.starts_with('$')) find(without_dollar_, topic, 0, matches);
}

void PatternIndex::find(const Node& node, std::string_view topic, std::size_t begin,
                        std::vector<const TopicFeeds*>& matches) {
  if (!node.open.feeds.empty()) matches.push_back(&node.open);
  if (begin > topic.size()) {
    if (!node.closed.feeds.empty()) matches.push_back(&node.closed);
    return;
  }
  const std::size_t end = std::min(topic.find('/', begin), topic.size());
  const auto follow = [&](const Node::Children& children, std::size_t size) {
    const auto child = children.empty() ? children.end() : children.find(topic.substr(begin, size));
    if (child != children.end()) find(*child->second, topic, end + 1, matches);
  };
  follow(node.exact, end - begin);
  for (std::size_t size = 0; size <= std::min(node.longest_start, end - begin); ++size) {
    follow(node.starts, size);
  }
}

}  // namespace fanhub
