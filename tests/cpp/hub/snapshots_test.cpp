// Subscribers take snapshots in steps, through seeded histories in which keys are replaced and
// records are taken back. Each must get no record twice, none after a newer one of its key, and in
// the end the newest of every key. Unless records are taken back, the snapshot itself has every key
// that there was when it began.
#include <gtest/gtest.h>

#include <array>
#include <list>
#include <random>

#include "fakes.hpp"

namespace fanhub::testing {
namespace {

class SnapshotModel {
 public:
  SnapshotModel(unsigned seed, std::size_t budget)
      : random_(seed), roomy_(budget > 1'000'000), hub_(make_settings(budget), log_, [] {}) {
    for (std::size_t s = 0; s < streams_.size(); ++s)
      hub_.scanner().begin(key_at(s), streams_[s].info());
    for (int i = 0; i < 2500; ++i) write();
    for (std::size_t s = 0; s < streams_.size(); ++s) read_live(hub_, streams_[s], s, 2500);
  }

  void run() {
    for (int step = 0; step < 400 && !::testing::Test::HasFailure(); ++step) act();
    for (int round = 0; round < 300; ++round) {
      for (std::size_t s = 0; s < streams_.size(); ++s) read_live(hub_, streams_[s], s, 100);
      step_snapshots();
      catch_up(hub_, streams_, 100);
      for (Client& client : clients_) consume(client, 1000);
    }
    for (const Client& client : clients_) {
      auto wanted = newest_;
      std::erase_if(wanted,
                    [&](const auto& each) { return !each.first.starts_with(client.prefix); });
      EXPECT_TRUE(client.newest == wanted) << "prefix " << client.prefix;
    }
    EXPECT_EQ(figure(hub_, "gaps"), 0);
    EXPECT_EQ(figure(hub_, "buffered_bytes"), 0);
  }

  int steps = 0;

 private:
  struct Client {
    std::string prefix;
    std::shared_ptr<Mailbox> mailbox;
    std::map<std::string, std::uint64_t> newest{};
    /// How many records of its snapshot are still to come, at least.
    std::int64_t owed = 0;
    bool past_snapshot = false;
  };

  static HubSettings make_settings(std::size_t budget) {
    HubSettings settings = settings_for(2);
    settings.retain = "";
    settings.max_buffered = budget;
    return settings;
  }

  void act() {
    const auto roll = random_() % 100;
    const std::size_t s = random_() % streams_.size();
    if (roll < 20) {
      for (int i = 0; i < 10; ++i) write();
    } else if (roll < 35) {
      read_live(hub_, streams_[s], s, 30);
    } else if (roll < 45) {
      catch_up(hub_, streams_, 50);
    } else if (roll < 70) {
      step_snapshots();
    } else if (clients_.empty() || (roll < 73 && clients_.size() < 8)) {
      // A prefix with few records is read through the index, and one with many by a scan.
      const std::string prefix = std::array{"", "1", "2", "77"}[random_() % 4];
      SubscriptionSpec spec = spec_to({}, {prefix});
      spec.snapshot = true;
      spec.remote = random_() % 2 == 0;
      clients_.push_back({.prefix = prefix, .mailbox = subscribe(hub_, spec)});
      if (prefix.empty() && roomy_) clients_.back().owed = figure(hub_, "retained");
    } else {
      consume(*std::next(clients_.begin(), static_cast<int>(random_() % clients_.size())),
              random_() % 600);
    }
  }

  void write() {
    const std::size_t key = random_() % 2000;
    const std::string topic = std::to_string(key);
    newest_[topic] = ++written_;
    streams_[key % streams_.size()].add({.ms = written_}, topic, std::string(100, 'x'));
  }

  void step_snapshots() {
    if (!hub_.snapshots().due()) return;
    hub_.snapshots().step();
    ++steps;
  }

  static void consume(Client& client, std::size_t most) {
    for (std::size_t i = 0; i < most; ++i) {
      const auto slice = client.mailbox->take(1);
      if (!slice) return;
      const Packed record(slice->bytes().data());
      ASSERT_LT(std::exchange(client.newest[std::string(record.topic())], record.id().ms),
                record.id().ms);
      ASSERT_FALSE(client.past_snapshot && slice->batch->snapshot)
          << "a stream's record came before the snapshot's end";
      ASSERT_TRUE(slice->batch->snapshot || client.owed <= 0) << "the snapshot lacked keys";
      --client.owed;
      client.past_snapshot = !slice->batch->snapshot;
    }
  }

  std::mt19937 random_;
  bool roomy_;
  Log log_;
  Hub hub_;
  std::array<FakeStream, 2> streams_;
  std::uint64_t written_ = 0;
  std::map<std::string, std::uint64_t> newest_;
  std::list<Client> clients_;
};

int explore_snapshots(std::size_t budget) {
  int steps = 0;
  for (unsigned seed = 1; seed <= 60 && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    SnapshotModel model(seed, budget);
    model.run();
    steps += model.steps;
  }
  return steps;
}

TEST(Snapshots, AreWholeAndComeFirstEvenIfRecordsAreTakenBack) {
  const int steps = explore_snapshots(std::size_t{1} << 30);
  EXPECT_GT(steps, 100);
  EXPECT_GT(explore_snapshots(200'000), steps) << "no step had to be repeated";
}

}  // namespace
}  // namespace fanhub::testing
