// Drives a queue on a clock of its own, through seeded histories of increments, outages and bad
// keys.
#include "queue/queue.hpp"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

namespace fanhub::queue {
namespace {

using namespace std::chrono_literals;
using Sums = std::map<std::string, std::int64_t>;

struct Rig {
  explicit Rig(std::size_t batch_size, Duration give_up_after = {})
      : queue({.period = 1s,
               .batch_size = batch_size,
               .max_keys = 100'000,
               .give_up_after = give_up_after}) {
    queue.open(now);
  }

  void increment(const std::string& key) {
    queue.increment(key, std::int64_t{1}, false);
    ++given[key];
  }

  /// Gives each of ten keys something every second.
  void keep_busy(Duration time) {
    for (const Time end = now + time; now < end; run_for(1s)) {
      for (int key = 0; key < 10; ++key) increment(std::to_string(key));
    }
  }

  void run_for(Duration time) {
    for (const Time end = now + time; now < end;) {
      Sums batch;
      const auto show = [&](std::string_view key, const Value& value, Origin) {
        EXPECT_TRUE(batch.emplace(key, std::get<std::int64_t>(value)).second);
      };
      if (queue.next(now, show)) {
        write(batch);
        now += 1ms;
      } else {
        ASSERT_GT(queue.due(), now) << "the writer would spin";
        now = std::min(queue.due(), end);
      }
    }
  }

  void write(const Sums& batch) {
    ++calls;
    if (!down &&
        std::ranges::none_of(batch, [this](auto& row) { return bad.contains(row.first); })) {
      for (const auto& [key, sum] : batch) written[key] += sum;
      queue.succeeded(now);
    } else if (queue.failed(now)) {
      ASSERT_EQ(batch.size(), 1);
      poisoned[batch.begin()->first] += batch.begin()->second;
      queue.resolve_poison(true, "", now);
    }
  }

  Time now = Time() + 1h;
  Queue queue;
  bool down = false;
  std::set<std::string> bad;
  Sums given;
  Sums written;
  Sums poisoned;
  int calls = 0;
};

TEST(Queue, EveryIncrementIsWrittenOrReportedOnce) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    Rig rig(1 + (random() % 40), 1s * (seed % 3));
    rig.bad = {"3", "4", "17"};
    for (int round = 0; round < 40; ++round) {
      for (auto i = random() % 60; i > 0; --i) rig.increment(std::to_string(random() % 50));
      if (random() % 8 == 0) rig.down = !rig.down;
      rig.run_for(1ms * (random() % 3000));
    }
    rig.down = false;
    for (int round = 0; round < 20; ++round) {
      rig.increment("witness");
      rig.run_for(5s);
    }
    Sums accounted = rig.written;
    for (const auto& [key, sum] : rig.poisoned) accounted[key] += sum;
    EXPECT_EQ(accounted, rig.given);
  }
}

TEST(Queue, ADayOfOutagePoisonsNothingAndIsGentle) {
  Rig rig(5000);
  rig.down = true;
  for (int i = 0; i < 20'000; ++i) rig.increment(std::to_string(i));
  rig.run_for(24h);
  EXPECT_LT(rig.calls, 2 * 24 * 3600);
  rig.down = false;
  rig.run_for(30s);
  EXPECT_TRUE(rig.poisoned.empty());
  EXPECT_EQ(rig.written, rig.given);
}

TEST(Queue, OneBadRowIsFoundQuicklyWhereverItIs) {
  int unwitnessed = 0;
  for (int bad = 0; bad < 100; ++bad) {
    Rig rig(5000);
    rig.bad = {std::to_string(bad)};
    for (int i = 0; i < 100; ++i) rig.increment(std::to_string(i));
    rig.run_for(1500ms);
    EXPECT_EQ(rig.written.size(), 99);
    EXPECT_LT(rig.calls, 25);
    unwitnessed += rig.poisoned.empty() ? 1 : 0;
  }
  // Whatever the order of attempts, some row is tried alone only after all the others.
  EXPECT_EQ(unwitnessed, 1);
}

TEST(Queue, ManyBadRowsDoNotHoldUpTheRest) {
  Rig rig(5000);
  for (int i = 0; i < 1000; ++i) rig.increment(std::to_string(i));
  for (int i = 0; i < 1000; i += 10) rig.bad.insert(std::to_string(i));
  rig.run_for(15s);
  EXPECT_EQ(rig.written.size(), 900);
  EXPECT_EQ(rig.poisoned.size(), 100);
}

TEST(Queue, GoodRowsAmongThousandsOfBadOnesWaitOutNoPauses) {
  for (const int every : {2, 10}) {
    Rig rig(5000, 300s);
    for (int i = 0; i < 5000; ++i) rig.increment(std::to_string(i));
    for (int i = 0; i < 5000; i += every) rig.bad.insert(std::to_string(i));
    // Each call takes a millisecond. The halving needs two for each row at most, and retries get
    // every other turn.
    rig.run_for(25s);
    EXPECT_EQ(rig.written.size(), 5000 - (5000 / every));
  }
}

TEST(Queue, ARowIsGivenUpAfterItsTimeAndTriedGently) {
  for (const std::string bad : {"0", "5", "9"}) {
    Rig rig(5000, 300s);
    rig.bad = {bad};
    rig.keep_busy(295s);
    EXPECT_TRUE(rig.poisoned.empty());
    EXPECT_LT(rig.calls, 295 + 60);
    rig.keep_busy(45s);
    EXPECT_EQ(rig.poisoned.size(), 1);
  }
}

TEST(Queue, AnOutageDoesNotCountTowardsGivingUp) {
  Rig rig(5000, 300s);
  rig.bad = {"3"};
  rig.keep_busy(100s);
  rig.down = true;
  rig.keep_busy(1h);
  rig.down = false;
  rig.keep_busy(100s);
  rig.bad.clear();
  rig.run_for(40s);
  EXPECT_EQ(rig.written, rig.given);
}

TEST(Queue, ASinkThatFlapsForAnHourPoisonsNothing) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    std::mt19937 random(seed);
    Rig rig(1 + (random() % 40), 300s);
    for (const Time end = rig.now + 1h; rig.now < end; rig.down = !rig.down) {
      for (int i = 0; i < 3; ++i) rig.increment(std::to_string(random() % 500));
      rig.run_for(1ms * (random() % (rig.down ? seed * 1000 : 2000)));
    }
    rig.down = false;
    rig.run_for(60s);
    EXPECT_TRUE(rig.poisoned.empty());
    EXPECT_EQ(rig.written, rig.given);
  }
}

TEST(Queue, AFlushGivesItsVerdictAtOnce) {
  Rig rig(5000, 300s);
  rig.bad = {"3"};
  rig.keep_busy(1s);
  rig.run_for(100s);
  const auto flushed = rig.queue.flush(rig.now);
  rig.run_for(10ms);
  EXPECT_EQ(rig.poisoned, (Sums{{"3", 1}}));
  EXPECT_TRUE(flushed->wait(0s));
}

}  // namespace
}  // namespace fanhub::queue
