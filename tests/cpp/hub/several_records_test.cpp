// Entries hold several records each. Clients stall, are shed, and resume from positions on either
// of two hubs, of which one may be behind. Each must get exactly its records, in order.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "fakes.hpp"
#include "position/since.hpp"

namespace fanhub::testing {
namespace {

class SeveralRecords {
 public:
  explicit SeveralRecords(unsigned seed)
      : random_(seed), hubs_{Hub(settings(), log_, [] {}), Hub(settings(), log_, [] {})} {
    for (Hub& hub : hubs_) hub.scanner().begin(key_at(0), stream_.info());
    clients_[0].topics = Selector({"a/1"}, {});
    clients_[1].topics = Selector({}, {""});
    clients_[2].topics = Selector({"b/1"}, {}, {Pattern::parse("+/1"), Pattern::parse("a/+")});
    for (Client& client : clients_) connect(client, {});
  }

  void run() {
    for (int step = 0; step < 1500; ++step) {
      Hub& hub = hubs_[random_() % 2];
      Client& client = clients_[random_() % clients_.size()];
      const auto roll = random_() % 100;
      if (roll < 12) write();
      if (roll >= 12 && roll < 25) read_live(hub, stream_, 0, 1 + (random_() % 4));
      if (roll >= 25 && roll < 55) catch_up(hub, {&stream_, 1}, 1 + (random_() % 4));
      if (roll >= 55 && roll < 85) consume(client, random_() % 12);
      if (roll >= 85) resume(client);
    }
    for (int round = 0; round < 300; ++round) {
      for (Hub& hub : hubs_) {
        read_live(hub, stream_, 0, 20);
        catch_up(hub, {&stream_, 1}, 20);
      }
      for (Client& client : clients_) consume(client, 1000);
    }
    for (const Client& client : clients_) {
      std::vector<std::size_t> due;
      for (std::size_t i = 0; i < written_.size(); ++i) {
        if (client.topics.matches(written_[i])) due.push_back(i);
      }
      ASSERT_EQ(client.got, due);
    }
  }

  int resumed_inside = 0;

 private:
  struct Client {
    Selector topics;
    Hub* hub = nullptr;
    std::shared_ptr<Mailbox> mailbox;
    std::vector<std::size_t> got;
  };

  static HubSettings settings() {
    HubSettings settings = settings_for(1);
    settings.max_buffer = 1500;
    settings.max_buffered = 4000;
    return settings;
  }

  void write() {
    const std::array<std::string, 4> names{"a/1", "a/2", "b/1", "c"};
    std::string json = "[";
    for (auto left = random_() % 7; left > 0; --left) {
      const std::string number = std::to_string(written_.size());
      json += R"({"DeviceId":")" + written_.emplace_back(names[random_() % names.size()]) +
              R"(","Value":)" + number + (left > 1 ? "}," : "}");
    }
    // Ids that follow each other directly leave no room for a mark between them.
    id_ = random_() % 3 == 0 ? EntryId{.ms = id_.ms + 1} : id_.next();
    stream_.add(id_, "", json + ']');
  }

  void connect(Client& client, Start since) {
    SubscriptionSpec spec = spec_to({});
    spec.feed_key.topics = client.topics;
    spec.since = std::move(since);
    client.hub = &hubs_[random_() % 2];
    client.mailbox = subscribe(*client.hub, std::move(spec));
  }

  void resume(Client& client) {
    const auto& streams = client.hub->settings().streams;
    const Position position =
        client.mailbox->position(client.hub->position(*client.mailbox), false);
    resumed_inside += position.at(tag_at(0)).records > 0 ? 1 : 0;
    client.hub->unsubscribe(*client.mailbox);
    connect(client, parse_since(position_text(position), streams));
  }

  static void consume(Client& client, std::size_t most) {
    for (; most > 0 && client.mailbox->wait({}); --most) {
      ASSERT_FALSE(client.mailbox->gap_is_next());
      if (const auto slice = client.mailbox->take(1))
        client.got.push_back(std::stoul(value_of(*slice)));
    }
  }

  std::mt19937 random_;
  Log log_;
  std::array<Hub, 2> hubs_;
  FakeStream stream_;
  EntryId id_{.ms = 1'800'000'000'000};
  /// Each record's topic.
  std::vector<std::string> written_;
  std::array<Client, 3> clients_;
};

TEST(Model, PositionsStandBetweenTheRecordsOfAnEntry) {
  int resumed_inside = 0;
  for (unsigned seed = 1; seed <= 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    SeveralRecords model(seed);
    model.run();
    resumed_inside += model.resumed_inside;
  }
  EXPECT_GT(resumed_inside, 1000);
}

}  // namespace
}  // namespace fanhub::testing
