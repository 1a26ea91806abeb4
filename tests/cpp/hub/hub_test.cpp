#include <gtest/gtest.h>

#include "fakes.hpp"

namespace fanhub::testing {
namespace {

class HubTest : public ::testing::Test {
 protected:
  void start(HubSettings settings) {
    hub = std::make_unique<Hub>(std::move(settings), log, [] {});
    hub->scanner().begin(key_at(0), stream.info());
  }
  void write(int count, const std::string& topic = "7") {
    for (int i = 0; i < count; ++i) {
      ++written;
      stream.add({.ms = written}, topic, std::to_string(written));
    }
  }
  void read_live() {
    hub->scanner().read_live(stream.read(hub->live_id(tag_at(0)), 1'000'000)->page);
  }
  bool read_page(std::size_t count) {
    const auto request = hub->scanner().next_request();
    if (!request) return false;
    hub->scanner().read_requested(*request, stream.read(request->from.mark.id, count)->page);
    return true;
  }
  std::shared_ptr<Mailbox> subscribe_after(std::uint64_t ms, bool remote = false) {
    SubscriptionSpec spec = spec_to({"7"});
    spec.since = {.rest = Mark{.id = {.ms = ms}}};
    spec.remote = remote;
    return subscribe(*hub, std::move(spec));
  }

  Log log;
  FakeStream stream;
  std::uint64_t written = 0;
  std::unique_ptr<Hub> hub;
};

std::size_t drain(Mailbox& mailbox) {
  std::size_t count = 0;
  while (const auto slice = mailbox.take(1'000'000)) count += slice->size();
  return count;
}

TEST(Selector, NoTopicMatchesTwice) {
  const Selector selector({"a/1", "b", "b", "ab"}, {"a/1/", "a/", "c"});
  EXPECT_EQ(selector.exact(), (std::vector<std::string>{"ab", "b"}));
  EXPECT_EQ(selector.prefixes(), (std::vector<std::string>{"a/", "c"}));
  for (const char* topic : {"a/", "a/2", "ab", "b", "cd"}) EXPECT_TRUE(selector.matches(topic));
  for (const char* topic : {"a", "abc", "bb", "d", ""}) EXPECT_FALSE(selector.matches(topic));
}

TEST_F(HubTest, SubscribersWithOneFeedShareABatch) {
  start(settings_for(1));
  const auto first = subscribe(*hub, spec_to({"7"}));
  const auto second = subscribe(*hub, spec_to({"7"}));
  write(3);
  read_live();
  const auto batch = first->take(9).value_or(Slice{}).batch;
  EXPECT_NE(batch, nullptr);
  EXPECT_EQ(batch, second->take(9).value_or(Slice{}).batch);
}

TEST_F(HubTest, ACrowdCatchesUpOnSharedPages) {
  write(10'000);
  start(settings_for(1));
  std::vector<std::shared_ptr<Mailbox>> crowd;
  for (std::uint64_t ms = 10; ms < 10'000; ms += 10) crowd.push_back(subscribe_after(ms));
  int pages = 0;
  while (read_page(500)) ++pages;
  EXPECT_LE(pages, 2 * (10'000 / 500));
  for (std::size_t i = 0; i < crowd.size(); ++i) EXPECT_EQ(drain(*crowd[i]), 9990 - (10 * i));
}

TEST_F(HubTest, OneFarBehindDoesNotHoldUpOneNearTheEnd) {
  write(10'000);
  start(settings_for(1));
  const auto far = subscribe_after(1);
  const auto near = subscribe_after(9990);
  read_page(100);
  read_page(100);
  EXPECT_EQ(drain(*near), 10);
}

TEST_F(HubTest, MaxReplayBindsOnlyRemoteSubscribers) {
  write(1000);
  HubSettings settings = settings_for(1);
  settings.max_replay = 100;
  start(settings);
  const auto within = subscribe_after(900, true);
  const auto beyond = subscribe_after(899, true);
  const auto local = subscribe_after(1);
  while (read_page(300)) continue;
  EXPECT_EQ(drain(*within), 100);
  EXPECT_EQ(drain(*local), 999);
  EXPECT_EQ(beyond->take_gap().value_or(Gap{}).reason(), "too_far");
  write(1);
  read_live();
  EXPECT_EQ(drain(*beyond), 1);
}

TEST_F(HubTest, StalledSubscribersShareOneBudget) {
  HubSettings settings = settings_for(1);
  settings.max_buffered = 100'000;
  start(settings);
  std::vector<std::shared_ptr<Mailbox>> stalled;
  stalled.reserve(50);
  for (int i = 0; i < 50; ++i) stalled.push_back(subscribe(*hub, spec_to({std::to_string(i)})));
  const auto healthy = subscribe(*hub, spec_to({"7"}));
  for (int round = 0; round < 200; ++round) {
    for (int i = 0; i < 50; ++i) write(10, std::to_string(i));
    read_live();
    EXPECT_EQ(drain(*healthy), 10);
    EXPECT_LT(figure(*hub, "buffered_bytes"), 105'000);
  }
  EXPECT_FALSE(read_page(100)) << "those who were shed must not be refilled while they stall";
}

TEST_F(HubTest, FeedsThatDifferHoldACommonTopicOnce) {
  start(settings_for(1));
  std::vector<std::shared_ptr<Mailbox>> crowd(100);
  for (std::size_t i = 0; i < crowd.size(); ++i)
    crowd[i] = subscribe(*hub, spec_to({"7", "own" + std::to_string(i)}));
  for (std::size_t i = 0; i < crowd.size(); ++i) {
    write(100);
    write(1, "own" + std::to_string(i));
  }
  read_live();
  EXPECT_LT(figure(*hub, "buffered_bytes"), 10'000 * 200);
  for (const auto& mailbox : crowd) EXPECT_EQ(drain(*mailbox), 10'001);
}

TEST_F(HubTest, ALargeRecordIsHeldOnceHoweverItIsAskedFor) {
  constexpr std::int64_t size = 1'000'000;
  HubSettings settings = settings_for(1);
  settings.retain = "";
  start(settings);
  write(1);
  stream.add({.ms = ++written}, "7", std::string(size, 'x'));
  read_live();
  std::vector<std::shared_ptr<Mailbox>> crowd;
  for (int i = 0; i < 20; ++i) {
    SubscriptionSpec spec = spec_to({"7"});
    spec.snapshot = i % 2 == 0;
    if (!spec.snapshot) spec.since = {.rest = Mark{.id = {.ms = 1}, .count = 1}};
    if (i % 4 > 1) spec.feed_key.latest = "field" + std::to_string(i);
    crowd.push_back(subscribe(*hub, spec));
    read_page(10);
  }
  // One copy is the snapshots', and one the stream's.
  EXPECT_LT(figure(*hub, "buffered_bytes"), 3 * size);
  for (const auto& mailbox : crowd) EXPECT_EQ(drain(*mailbox), 1);
}

TEST_F(HubTest, ASnapshotGoesOnWhenWhatWasDispatchedMeanwhileIsTakenBack) {
  HubSettings settings = settings_for(1);
  settings.retain = "";
  settings.max_buffered = 500'000;
  start(settings);
  for (int i = 0; i < 3000; ++i) write(1, std::to_string(i));
  read_live();
  SubscriptionSpec spec = spec_to({}, {""});
  spec.snapshot = spec.remote = true;
  const auto mailbox = subscribe(*hub, spec);
  std::size_t count = drain(*mailbox);

  const std::string value(600'000, 'x');
  const std::array fields{Field{.name = "Value", .value = value}};
  LocalBatch dispatched;
  dispatched.add({.topic = "new", .stream = {}, .sender = {}, .id = {}, .fields = fields}, nullptr);
  hub->dispatch(dispatched);
  // Like a socket, it looks again only when it has been given something.
  while (hub->snapshots().due()) {
    hub->snapshots().step();
    ASSERT_GT(figure(*hub, "buffered_bytes"), 0);
    count += drain(*mailbox);
  }
  EXPECT_EQ(count, 3000);
  EXPECT_EQ(mailbox->take_gap().value_or(Gap{.cause = Gap::Cause::reset}).reason(), "overflow");
}

TEST_F(HubTest, CostlyChoicesWaitForLaterPagesAndLoseNothing) {
  start(settings_for(1));
  std::vector<std::shared_ptr<Mailbox>> choosy(40);
  for (std::size_t i = 0; i < choosy.size(); ++i) {
    SubscriptionSpec spec = spec_to({}, {""});
    spec.feed_key.latest = "field" + std::to_string(i);
    choosy[i] = subscribe(*hub, spec);
  }
  const auto plain = subscribe(*hub, spec_to({}, {""}));
  for (int i = 0; i < 5000; ++i) write(1, std::to_string(i));
  read_live();
  EXPECT_EQ(drain(*plain), 5000);
  EXPECT_GT(figure(*hub, "catching_up"), 20);
  while (read_page(5000)) continue;
  for (const auto& mailbox : choosy) EXPECT_EQ(drain(*mailbox), 5000);
  EXPECT_EQ(figure(*hub, "gaps"), 0);
}

}  // namespace
}  // namespace fanhub::testing
