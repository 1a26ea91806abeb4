// The rules of places, against a hash in memory and a clock that the test turns.
#include "bookmark/places.hpp"

#include <gtest/gtest.h>

#include <array>
#include <memory>
#include <random>

namespace fanhub::testing {
namespace {

using namespace std::chrono_literals;
using Reason = Places::Removal::Reason;

Mark mark(std::uint64_t entry) {
  return {.id = {.ms = entry}, .count = static_cast<std::int64_t>(entry)};
}

struct World {
  std::map<std::string, std::string> hash;
  std::set<std::string, std::less<>> ended;
  Places::Time now{std::chrono::days(20'000)};
  /// Whether processes can tell that another has ended.
  bool one_machine = true;
  std::uint64_t live = 0;
  int processes = 0;
  std::map<Reason, int> removed;
};

class Process {
 public:
  explicit Process(World& world, std::optional<Mark> group = std::nullopt)
      : world_(world),
        name_(std::to_string(++world.processes)),
        group_(group),
        places_({.stream = "s",
                 .hub = name_,
                 .process = name_,
                 .abandon_after = std::chrono::days(7),
                 .has_ended = [&world](std::string_view process) {
                   return world.one_machine && world.ended.contains(process);
                 }}) {
    read();
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { world_.ended.insert(name_); }

  /// Returns where the reader starts. Readers are numbered from 1.
  std::uint64_t join(const std::string& identity = "a") {
    const auto start = places_.join(at.size() + 1, identity, group_, mark(world_.live), world_.now);
    return at.emplace_back(start.value_or(mark(world_.live)).id.ms);
  }
  void leave(Places::Number number, bool released = false) {
    survey();
    places_.leave(number, released, world_.now);
  }
  void survey() {
    places_.move_hub(mark(world_.live));
    for (std::size_t i = 0; i < at.size(); ++i) places_.move(i + 1, mark(at[i]));
  }
  /// Returns how many fields it sent.
  std::size_t write(bool arrives = true, bool answered = true) {
    const Places::Fields fields = places_.take_writes(world_.now);
    for (const auto& [name, value] : fields) {
      if (arrives) world_.hash[name] = value;
    }
    places_.written(arrives && answered);
    return fields.size();
  }
  std::size_t read() { return places_.read({world_.hash.begin(), world_.hash.end()}, world_.now); }
  bool take_over() { return remove(places_.takeovers(world_.now)); }
  void expire(bool closing = false) { remove(places_.expired(world_.now, closing)); }
  void round(bool closing = false) {
    survey();
    write();
    read();
    while (take_over()) continue;
    expire(closing);
    write();
  }
  void close() {
    for (std::size_t i = 0; i < at.size(); ++i) leave(i + 1);
    round(/*closing=*/true);
  }
  void run_for(std::chrono::seconds time) {
    for (; time > 0s; time -= 10s) {
      world_.now += 10s;
      round();
    }
  }
  [[nodiscard]] std::uint64_t earliest() const { return places_.earliest().value_or(Mark{}).id.ms; }

  /// Through which entry each reader has finished.
  std::vector<std::uint64_t> at;

 private:
  bool remove(const std::vector<Places::Removal>& removals) {
    for (const Places::Removal& removal : removals) {
      const bool existed = world_.hash.erase(removal.name) > 0;
      world_.removed[removal.reason] += existed ? 1 : 0;
      places_.removed(removal, existed);
    }
    return !removals.empty();
  }

  World& world_;
  std::string name_;
  std::optional<Mark> group_;
  Places places_;
};

/// Leaves the places of crashed processes at these entries, in a stream of 100.
void crash_at(World& world, std::initializer_list<std::uint64_t> entries) {
  std::vector<std::unique_ptr<Process>> processes;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    processes.emplace_back(std::make_unique<Process>(world))->join();
  }
  world.live = 100;
  for (auto process = processes.begin(); const std::uint64_t entry : entries) {
    (*process)->at[0] = entry;
    (*process++)->round();
  }
}

/// One short run that reads everything. Returns where it started.
std::uint64_t run_once(World& world, const std::string& identity = "a") {
  Process process(world);
  const std::uint64_t start = process.join(identity);
  process.at[0] = world.live;
  process.close();
  return start;
}

TEST(Places, TheStoredFormatStaysReadable) {
  World world;
  world.hash = {{"hub 9", "1 1728000000000 p1_453955339.70-0.e70 -"},
                {"reader 9 1 name a b", "1 1728000000000 p1_453955339.5-0.e5 live"},
                {"reader 9 2 name c", "1 1728000000000 p1_453955339.20-0.e20 at"},
                {"reader 8 1 name d", "1 1727000000000 p1_453955339.10-0.e10 left"},
                {"cover 8 1 name d", "1 1727000000001"},
                {"reader 7 1 name d", "1 1727000000002 p1_453955339.30-0.e30 left"},
                {"reader 6 1 name d", "2 of a later version"},
                {"reader 5 1 name d", "1 1728000000000 p1_damaged at"}};
  Process process(world);
  EXPECT_EQ(process.read(), 2);
  EXPECT_EQ(process.join("name a b"), 70);
  EXPECT_EQ(process.join("name c"), 20);
  EXPECT_EQ(process.join("name d"), 30);
  process.round();
  EXPECT_EQ(world.hash["reader 1 2 name c"], "1 1728000000000 p2_5xfbvFsVK.K at");
  EXPECT_EQ(world.hash["reader 6 1 name d"], "2 of a later version");
}

TEST(Places, TheEarliestPlaceWaitsForTheLastSuccessor) {
  World world;
  crash_at(world, {10, 90, 50});
  std::array<Process, 2> first{Process(world), Process(world)};
  for (Process& process : first) EXPECT_EQ(process.join(), 10);
  for (Process& process : first) {
    process.at[0] = 100;
    process.write();
    while (process.take_over()) continue;
    process.round();
  }
  EXPECT_EQ(world.removed[Reason::taken_over], 2);
  EXPECT_EQ(run_once(world), 10);
  EXPECT_EQ(run_once(world), 100);
}

TEST(Places, APlaceGoesOnlyWhenItsSuccessorsIsStored) {
  World world;
  crash_at(world, {10});
  Process process(world);
  process.join();
  process.write(/*arrives=*/false);
  EXPECT_FALSE(process.take_over());
  process.write();
  EXPECT_TRUE(process.take_over());
}

TEST(Places, APlaceThatMayBeInUseIsNotTakenOver) {
  World world;
  world.one_machine = false;
  crash_at(world, {10});
  EXPECT_EQ(run_once(world), 10);
  EXPECT_EQ(world.removed[Reason::taken_over], 0);
}

TEST(Places, ShortRunsRetireASurplusPlace) {
  World world;
  crash_at(world, {10, 90});
  for (int minute = 0; minute < 5; ++minute, world.now += 1min) EXPECT_EQ(run_once(world), 10);
  EXPECT_EQ(run_once(world), 100);
  EXPECT_EQ(world.removed[Reason::retired], 1);
  run_once(world);
  EXPECT_EQ(world.hash.size(), 1);
}

TEST(Places, ARollingRestartRetiresTheOldPlace) {
  World world;
  Process old(world);
  old.join();
  old.round();
  Process young(world);
  young.join();
  young.round();
  world.live = young.at[0] = 100;
  old.at[0] = 40;
  old.close();
  young.run_for(290s);
  EXPECT_EQ(young.earliest(), 40);
  young.run_for(10s);
  EXPECT_EQ(young.earliest(), 100);
}

TEST(Places, ASlowReaderThatLivesKeepsItsPlace) {
  World world;
  world.one_machine = false;
  std::array<Process, 2> processes{Process(world), Process(world)};
  for (Process& process : processes) process.join();
  world.live = processes[1].at[0] = 100;
  for (int turn = 0; turn < 100; ++turn) {
    for (Process& process : processes) process.run_for(10s);
  }
  EXPECT_EQ(processes[1].earliest(), 0);
  EXPECT_EQ(world.removed[Reason::retired], 0);
}

TEST(Places, AnAbandonedPlaceExpiresButNotBeforeItsReaderCouldReturn) {
  World world;
  run_once(world, "a");
  run_once(world, "b");
  world.live = 100;
  world.now += std::chrono::days(30);
  Process process(world);
  process.run_for(50s);
  EXPECT_EQ(process.join("a"), 0);
  process.at[0] = 100;
  process.run_for(10s);
  EXPECT_EQ(world.removed[Reason::abandoned], 1);
  EXPECT_EQ(process.earliest(), 100);
}

TEST(Places, TheGroupServesOnlyAtTheStartAndAnOwnPlaceAtAnyTime) {
  World world;
  world.live = 20;
  run_once(world, "late");
  world.live = 100;
  Process process(world, mark(5));
  EXPECT_EQ(process.join("a"), 5);
  process.run_for(60s);
  EXPECT_EQ(process.join("b"), 5);
  process.run_for(1h);
  EXPECT_EQ(process.join("c"), 100);
  EXPECT_EQ(process.join("late"), 20);
}

TEST(Places, AReleasedPlaceServesOnlyTheNextRun) {
  World world;
  world.live = 100;
  Process process(world, mark(5));
  process.join();
  process.leave(1, /*released=*/true);
  EXPECT_EQ(process.join(), 100);
  EXPECT_EQ(process.join(), 100);
  process.join("b");
  process.leave(4, /*released=*/true);
  process.run_for(290s);
  EXPECT_EQ(Process(world).join("b"), 5);
  process.run_for(10s);
  EXPECT_EQ(process.earliest(), 100);
}

TEST(Places, ReadersThatKeepUpCostOneFieldTogether) {
  World world;
  Process process(world);
  for (int i = 0; i < 1000; ++i) process.join(std::to_string(i));
  process.round();
  process.at.assign(1000, world.live = 100);
  process.at[7] = 50;
  process.survey();
  EXPECT_EQ(process.write(), 2);
  Process other(world);
  EXPECT_EQ(other.join("7"), 50);
  EXPECT_EQ(other.join("8"), 100);
}

TEST(Places, WhatTheHashHasLostIsWrittenAgain) {
  World world;
  Process process(world);
  process.join();
  process.round();
  world.hash.clear();
  world.live = 100;
  process.round();
  EXPECT_EQ(Process(world).join(), 0);
}

/// Three workers with one identity read at their own pace, crash, close and restart, while their
/// calls to Redis interleave and fail.
class Fleet {
 public:
  Fleet(unsigned seed, bool one_machine) : random_(seed) {
    world_.one_machine = one_machine;
    for (Worker& worker : workers_) {
      start(worker);
      worker.process->round();
    }
  }

  void run() {
    for (int step = 0; step < 1000 && !::testing::Test::HasFailure(); ++step) {
      world_.live += random_() % 3;
      world_.now += std::chrono::milliseconds(random_() % 1000);
      act(workers_.at(random_() % workers_.size()));
    }
    for (Worker& worker : workers_) {
      if (!worker.process) start(worker);
    }
    for (int turn = 0; turn < 40; ++turn) {
      world_.now += 10s;
      for (Worker& worker : workers_) {
        worker.process->at[0] = world_.live;
        worker.process->round();
      }
    }
    EXPECT_EQ(world_.hash.size(), 2 * workers_.size());
    EXPECT_EQ(workers_[0].process->earliest(), world_.live);
  }

 private:
  struct Worker {
    std::unique_ptr<Process> process;
    /// It has had every entry through this one, in one run or another.
    std::uint64_t finished = 0;
  };

  void start(Worker& worker) {
    worker.process = std::make_unique<Process>(world_);
    const std::uint64_t start = worker.process->join();
    // Where a death cannot be seen at once, one worker may be taken for another's successor.
    EXPECT_LE(start, world_.one_machine ? worker.finished : finished_by_any_);
    worker.finished = std::max(worker.finished, start);
  }

  void act(Worker& worker) {
    if (!worker.process) {
      if (random_() % 3 == 0) start(worker);
      return;
    }
    Process& process = *worker.process;
    const auto choice = random_() % 30;
    if (choice < 8) {
      process.at[0] = std::min<std::uint64_t>(world_.live, process.at[0] + random_() % 60);
      worker.finished = std::max(worker.finished, process.at[0]);
      finished_by_any_ = std::max(finished_by_any_, worker.finished);
    } else if (choice < 16) {
      process.survey();
      process.write(random_() % 5 != 0, random_() % 5 != 0);
    } else if (choice < 20) {
      process.read();
      process.expire();
    } else if (choice < 24) {
      process.take_over();
    } else if (choice < 28) {
      process.round();
    } else {
      if (choice == 28) process.close();
      worker.process.reset();
    }
  }

  std::mt19937 random_;
  World world_;
  std::array<Worker, 3> workers_;
  std::uint64_t finished_by_any_ = 0;
};

TEST(Places, NoRestartPassesWhatIsUnfinishedAndNothingPilesUp) {
  for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Fleet(seed, /*one_machine=*/seed % 3 != 0).run();
  }
}

}  // namespace
}  // namespace fanhub::testing
