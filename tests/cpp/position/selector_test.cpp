// Checks sets of topics, and the router, against a plain reading of each way to name them.
#include "position/selector.hpp"

#include <gtest/gtest.h>

#include <list>
#include <random>
#include <regex>
#include <set>

#include "hub/router.hpp"

namespace fanhub {
namespace {

/// Every topic of up to three levels from a few.
std::vector<std::string> small_topics() {
  const std::vector<std::string> levels{"a", "ab", "b", "", "$a"};
  std::vector<std::string> all = levels;
  for (std::size_t i = 0; i < levels.size() * (levels.size() + 1); ++i) {
    for (const std::string& level : levels) all.push_back(all[i] + '/' + level);
  }
  std::erase(all, "");
  return all;
}

bool mqtt_matches(std::string filter, const std::string& topic) {
  if (topic[0] == '$' && (filter[0] == '+' || filter[0] == '#')) return false;
  for (const auto& [from, to] : {std::pair("\\$", "\\$$"), std::pair("\\+", "[^/]*"),
                                 std::pair("/#", "(/.*)?"), std::pair("#", ".*")}) {
    filter = std::regex_replace(filter, std::regex(from), to);
  }
  return std::regex_match(topic, std::regex(filter));
}

struct NamedSet {
  Selector selector;
  std::set<std::string> members;
};

/// Each topic, prefix and pattern alone.
std::vector<NamedSet> single_sets(const std::vector<std::string>& all) {
  std::vector<NamedSet> sets;
  const auto add = [&](Selector selector, auto has) {
    NamedSet& set = sets.emplace_back(NamedSet{.selector = std::move(selector), .members = {}});
    std::ranges::copy_if(all, std::inserter(set.members, set.members.end()), has);
  };
  for (const std::string text : {"a", "a/", "a/a", "a/b/", "$", "$a/b", "/", "b/ab/a"}) {
    add(Selector({text}, {}), [&](const auto& topic) { return topic == text; });
    add(Selector({}, {text}), [&](const auto& topic) { return topic.starts_with(text); });
  }
  for (const std::string text :
       {"#", "+", "+/#", "+/+", "a/#", "a/+", "+/a", "+/a/#", "a/+/b", "+/+/ab", "/+", "+/", "$a/+",
        "$a/#", "a/b", "+/ab/+", "a/+/#", "+//+"}) {
    add(Selector({}, {}, {Pattern::parse(text)}),
        [&](const auto& topic) { return mqtt_matches(text, topic); });
  }
  return sets;
}

TEST(Selector, UnionsAndIntersectionsHoldJustTheirTopics) {
  const auto all = small_topics();
  const auto singles = single_sets(all);
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    NamedSet set = singles[random() % singles.size()];
    for (int step = 0; step < 4; ++step) {
      NamedSet other = singles[random() % singles.size()];
      const NamedSet& more = singles[random() % singles.size()];
      other.selector = other.selector | more.selector;
      other.members.insert(more.members.begin(), more.members.end());
      if (random() % 3 == 0) {
        set.selector = set.selector | other.selector;
        set.members.merge(other.members);
      } else {
        const bool overlaps = set.selector.overlaps(other.selector);
        set.selector =
            step % 2 == 0 ? set.selector & other.selector : other.selector & set.selector;
        std::erase_if(set.members,
                      [&](const auto& topic) { return !other.members.contains(topic); });
        ASSERT_EQ(overlaps, !set.selector.empty());
      }
      for (const std::string& topic : all) {
        ASSERT_EQ(set.selector.matches(topic), set.members.contains(topic))
            << round << ' ' << topic;
      }
    }
  }
}

TEST(Router, FindsEachFeedOnceAndForgetsThemAll) {
  const auto all = small_topics();
  const auto singles = single_sets(all);
  std::mt19937 random(2);
  const auto any = [&] { return singles[random() % singles.size()].selector; };
  Router router;
  std::list<Subscriber> subscribers;
  for (int step = 0; step < 300; ++step) {
    if (subscribers.size() > random() % 20) {
      router.remove(subscribers.front());
      subscribers.pop_front();
    }
    router.add(subscribers.emplace_back(),
               {.topics = (any() & (any() | any())) | any(), .format = {}, .latest = {}});
    for (const std::string& topic : all) {
      const auto wants = [&](const Subscriber& each) {
        return each.feed->feed_key->topics.matches(topic);
      };
      ASSERT_EQ(router.count_subscribers(topic, {}), std::ranges::count_if(subscribers, wants))
          << topic;
    }
  }
  for (Subscriber& each : subscribers) router.remove(each);
  EXPECT_EQ(router.topic_count(), 0);
}

}  // namespace
}  // namespace fanhub
