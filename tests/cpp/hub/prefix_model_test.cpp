// Streams of a prefix appear, grow and expire under two hubs, each of which finds them in its own
// time. Clients stall, are shed, and resume on either hub. Each must get every record of its topics
// once and in order, or a gap for that stream, and no gap if nothing has ever expired.

#include <gtest/gtest.h>

#include <array>
#include <list>
#include <random>

#include "fakes.hpp"
#include "position/since.hpp"

namespace fanhub::testing {
namespace {

constexpr std::size_t key_count = 24;

class PrefixModel {
 public:
  PrefixModel(unsigned seed, bool expires) : random_(seed), expires_(expires) {}

  void run() {
    for (std::size_t i = 0; i < 4; ++i) {
      Client& client = clients_.emplace_back();
      for (std::size_t s = i; s < key_count && i > 0; s += i + 1)
        client.topics.push_back(key_at(s));
      connect(client, hubs_[i % 2], {});
    }
    for (int step = 0; step < 1500 && !::testing::Test::HasFailure(); ++step) act();
    for (int round = 0; round < 300; ++round) {
      for (Hub& hub : hubs_) {
        search(hub);
        for (std::size_t s = 0; s < key_count; ++s) follow(hub, s, 50);
        while (catch_up(hub, streams_, 50)) continue;
      }
      std::size_t taken = 0;
      for (Client& client : clients_) taken += consume(client, 1000);
      if (taken == 0 && round > 3) break;
    }
    for (const Client& client : clients_) expect_everything(client);
  }

 private:
  struct Client {
    /// Empty for all.
    std::vector<std::string> topics;
    Hub* hub = nullptr;
    std::shared_ptr<Mailbox> mailbox;
    /// By stream, the number of the next record, and whether a gap has come since the last.
    std::array<std::size_t, key_count> next{};
    std::array<bool, key_count> warned{};
  };

  static HubSettings prefix_settings() {
    HubSettings settings = settings_for(0);
    settings.streams.prefix = "s";
    settings.layout.topic_fields.clear();
    settings.max_buffer = 1000;
    settings.max_buffered = 6000;
    return settings;
  }

  void act() {
    const std::size_t roll = random_() % 100;
    const std::size_t s = random_() % key_count;
    Hub& hub = hubs_[random_() % 2];
    Client& client = *std::next(clients_.begin(), static_cast<int>(random_() % clients_.size()));
    if (roll < 30) {
      streams_[s].add({.ms = ++clock_}, "", std::to_string(written_[s]++));
    } else if (roll < 65) {
      follow(hub, s, 1 + (random_() % 3));
    } else if (roll < 68) {
      search(hub);
    } else if (roll < 80) {
      catch_up(hub, streams_, 1 + (random_() % 3));
    } else if (roll < 93) {
      consume(client, random_() % 6);
    } else if (roll < 96) {
      const std::string position =
          position_text(client.mailbox->position(client.hub->position(*client.mailbox), false));
      client.hub->unsubscribe(*client.mailbox);
      connect(client, hub, parse_since(position, hub.settings().streams));
    } else if (expires_ && may_expire(s)) {
      streams_[s].flush();
    }
  }

  /// Nobody can know of a stream that comes and goes while a client has no mark in it.
  bool may_expire(std::size_t s) {
    if (streams_[s].size() == 0) return false;
    const std::size_t first = std::stoul(streams_[s].items().front().value);
    return std::ranges::all_of(clients_, [&](const Client& client) {
      return !wants(client, s) || client.next[s] > first;
    });
  }

  static bool wants(const Client& client, std::size_t s) {
    return client.topics.empty() || std::ranges::count(client.topics, key_at(s)) > 0;
  }

  void search(Hub& hub) {
    hub.scanner().begin_search();
    for (std::size_t s = 0; s < key_count; ++s) {
      if (streams_[s].info().exists) hub.scanner().add(key_at(s));
    }
    hub.scanner().end_search();
  }

  void follow(Hub& hub, std::size_t s, std::size_t count) {
    if (hub.streams().find(tag_at(s)) != nullptr) read_live(hub, streams_[s], s, count);
  }

  static void connect(Client& client, Hub& hub, Start since) {
    SubscriptionSpec spec = client.topics.empty() ? spec_to({}, {""}) : spec_to(client.topics);
    spec.since = std::move(since);
    client.hub = &hub;
    client.mailbox = subscribe(hub, std::move(spec));
  }

  std::size_t consume(Client& client, std::size_t most) const {
    std::size_t taken = 0;
    for (; taken < most; ++taken) {
      if (const auto slice = client.mailbox->take(1)) {
        const std::size_t s = index_of(slice->batch->stream);
        const std::size_t number = std::stoul(value_of(*slice));
        EXPECT_TRUE(wants(client, s));
        EXPECT_TRUE(number == client.next[s] || client.warned[s]) << number << " in " << s;
        client.next[s] = number + 1;
        client.warned[s] = false;
      } else if (const auto gap = client.mailbox->take_gap()) {
        EXPECT_TRUE(expires_) << gap->reason();
        client.warned[index_of(gap->stream)] = true;
      } else {
        break;
      }
    }
    return taken;
  }

  void expect_everything(const Client& client) const {
    for (std::size_t s = 0; s < key_count; ++s) {
      if (!wants(client, s) || (client.warned[s] && streams_[s].size() == 0)) continue;
      EXPECT_EQ(client.next[s], written_[s]) << "in " << s;
    }
  }

  std::mt19937 random_;
  bool expires_;
  std::uint64_t clock_ = 1'700'000'000'000;
  std::array<FakeStream, key_count> streams_;
  std::array<std::size_t, key_count> written_{};
  Log log_;
  std::array<Hub, 2> hubs_{Hub(prefix_settings(), log_, [] {}),
                           Hub(prefix_settings(), log_, [] {})};
  std::list<Client> clients_;
};

TEST(Model, StreamsOfAPrefixComeAndGo) {
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    PrefixModel(seed, /*expires=*/seed % 3 > 0).run();
  }
}

}  // namespace
}  // namespace fanhub::testing
