// A client adds topics, prefixes and patterns that overlap, from now and from the past, through
// seeded histories. It must get each record that any of them asked for once, and end with one
// subscription.
#include "protocol/client_subscriptions.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "fakes.hpp"
#include "position/since.hpp"
#include "protocol/topic_set.hpp"

namespace fanhub::testing {
namespace {

const std::array<std::string, 5> subscription_topics{"a/1", "a/2", "a/3", "b", "left"};
const std::array<TopicKey, 9> subscription_keys{{{.text = "a/1"},
                                                 {.text = "a/2"},
                                                 {.text = "b"},
                                                 {.text = "left"},
                                                 {.kind = TopicKey::Kind::prefix, .text = "a/"},
                                                 {.kind = TopicKey::Kind::prefix, .text = "a"},
                                                 {.kind = TopicKey::Kind::match, .text = "+/1"},
                                                 {.kind = TopicKey::Kind::match, .text = "a/+"},
                                                 {.kind = TopicKey::Kind::match, .text = "b/#"}}};

class SubscriptionsModel final : public SubscriptionWriter {
 public:
  explicit SubscriptionsModel(unsigned seed) : random_(seed), hub_(make_settings(), log_, [] {}) {
    for (int i = 0; i < 40; ++i) write();
    for (std::size_t s = 0; s < streams_.size(); ++s)
      hub_.scanner().begin(key_at(s), streams_[s].info());
  }
  SubscriptionsModel(const SubscriptionsModel&) = delete;
  SubscriptionsModel& operator=(const SubscriptionsModel&) = delete;
  ~SubscriptionsModel() override { subscriptions_.leave(); }

  void run() {
    for (int step = 0; step < 600 && !::testing::Test::HasFailure(); ++step) act();
    for (int round = 0; round < 200; ++round) {
      for (std::size_t s = 0; s < streams_.size(); ++s) read_live(hub_, streams_[s], s, 100);
      catch_up(hub_, streams_, 100);
      for (const auto& subscription : subscriptions_.all()) consume(*subscription, 1000);
      merge();
    }
    expect_all_through(hub_.position());
    EXPECT_LE(subscriptions_.all().size(), 1);
    EXPECT_EQ(figure(hub_, "buffered_bytes"), 0);
  }

  std::size_t merges = 0;

 private:
  struct Written {
    std::size_t stream;
    EntryId id;
    std::string topic;
    bool received = false;
  };
  struct Asked {
    Selector topics;
    Position after;
  };

  static HubSettings make_settings() {
    HubSettings settings = settings_for(2);
    settings.max_buffer = 1500;
    return settings;
  }

  std::shared_ptr<void> keep_alive() override { return nullptr; }
  bool offer(ClientSubscription& subscription, std::span<const Slice> slices) override {
    const bool has_room = subscription.backlog().has_room();
    if (has_room) subscription.backlog().put(slices);
    return has_room;
  }
  [[nodiscard]] bool takes_records() const override { return true; }
  void wake() override {}
  void wake_at(Clock::time_point /*time*/) override {}
  void drop() override { ADD_FAILURE() << "the client was dropped"; }
  void end(EndReason /*why*/) override { ADD_FAILURE() << "the hub ended a subscription"; }

  void act() {
    const auto roll = random_() % 100;
    const std::size_t s = random_() % streams_.size();
    if (roll < 25) {
      write();
    } else if (roll < 45) {
      read_live(hub_, streams_[s], s, 1 + (random_() % 8));
    } else if (roll < 60) {
      catch_up(hub_, streams_, 1 + (random_() % 12));
    } else if (roll < 63) {
      subscribe();
    } else if (roll < 64) {
      topic_set_.remove({{.text = "left"}});
      has_left_ = true;
    } else if (roll < 72) {
      merge();
    } else if (roll < 77) {
      check_position();
    } else if (!subscriptions_.all().empty()) {
      consume(*subscriptions_.all()[random_() % subscriptions_.all().size()], random_() % 20);
    }
  }

  void write() {
    const Written record{.stream = random_() % streams_.size(),
                         .id = {.ms = written_.size() + 1},
                         .topic = subscription_topics[random_() % subscription_topics.size()]};
    streams_[record.stream].add(record.id, record.topic, std::to_string(written_.size()));
    written_.push_back(record);
  }

  void subscribe() {
    const TopicKey& key = subscription_keys[random_() % subscription_keys.size()];
    if (has_left_ && key.text == "left") return;
    Position after = hub_.position();
    SubscriptionOptions options;
    if (random_() % 3 > 0) {
      for (auto& [stream, mark] : after) {
        mark = {.id = {.ms = random_() % (mark.id.ms + 1)}, .basis = Mark::Basis::time};
      }
      options.since = position_text(after);
    }
    subscriptions_.start(*topic_set_.add({key}, options).subscription);
    asked_.push_back({.topics = select({key}), .after = after});
  }

  void merge() {
    const std::size_t before = subscriptions_.all().size();
    if (subscriptions_.may_merge()) subscriptions_.merge();
    merges += before - subscriptions_.all().size();
  }

  void consume(ClientSubscription& subscription, std::size_t most) {
    for (std::size_t i = 0; i < most; ++i) {
      ASSERT_EQ(subscription.backlog().next_gap(), nullptr);
      const auto slice = subscription.backlog().take(1);
      if (!slice) break;
      Written& record = written_[std::stoul(value_of(*slice))];
      EXPECT_TRUE(is_asked(record)) << "record " << record.id.ms << " was not asked for";
      EXPECT_FALSE(std::exchange(record.received, true)) << "record " << record.id.ms << " twice";
    }
    subscriptions_.progressed(subscription);
  }

  /// A position tells the client that it has everything through there.
  void check_position() {
    now_ += std::chrono::hours(1);
    const auto text = subscriptions_.fresh_position(now_, std::chrono::seconds(1));
    if (!text) return;
    expect_all_through(parse_position(*text).marks);
  }

  void expect_all_through(const Position& position) const {
    for (const Written& record : written_) {
      if (record.id > position.at(tag_at(record.stream)).id ||
          (has_left_ && record.topic == "left"))
        continue;
      ASSERT_EQ(record.received, is_asked(record)) << "record " << record.id.ms;
    }
  }

  [[nodiscard]] bool is_asked(const Written& record) const {
    return std::ranges::any_of(asked_, [&](const Asked& asked) {
      return asked.topics.matches(record.topic) &&
             record.id > asked.after.at(tag_at(record.stream)).id;
    });
  }

  std::mt19937 random_;
  Log log_;
  Hub hub_;
  ClientSubscriptions subscriptions_{hub_, *this};
  TopicSet topic_set_{hub_, subscriptions_, Selector({}, {""}), {.plain = pack, .timed = pack}};
  std::array<FakeStream, 2> streams_;
  std::vector<Written> written_;
  std::vector<Asked> asked_;
  Clock::time_point now_ = Clock::now();
  bool has_left_ = false;
};

TEST(ClientSubscriptions, EachRecordComesOnceAndTheyMerge) {
  std::size_t merges = 0;
  for (unsigned seed = 1; seed <= 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    SubscriptionsModel model(seed);
    model.run();
    merges += model.merges;
  }
  EXPECT_GT(merges, 1000);
}

}  // namespace
}  // namespace fanhub::testing
