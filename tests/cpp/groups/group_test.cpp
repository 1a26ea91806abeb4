// Runs what a member keeps, its builder, tracker and queue, against a fake group, through seeded
// histories of outages, bad entries, entries that end the process, and crashes. The model stands in
// for GroupConsumer's requests to Redis.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "fakes.hpp"
#include "groups/delivery_builder.hpp"

namespace fanhub::testing {
namespace {

using namespace std::chrono_literals;
using Pending = stream::GroupCommands::Pending;

/// All that a crash loses.
struct MemberProcess {
  MemberProcess(bool is_pipe, const HubSettings& settings, queue::Time now)
      : options(make_work(is_pipe)),
        reader(options, settings, key_at(0)),
        tracker(is_pipe ? AckTracker::Mode::in_order : AckTracker::Mode::any_order, [] {}) {
    options.queue->open(now);
  }

  static ConsumerOptions make_work(bool is_pipe) {
    ConsumerOptions options;
    options.queue = std::make_shared<queue::Queue>(
        queue::Options{.period = is_pipe ? 20ms : 0ms, .batch_size = 8, .max_keys = 100'000});
    options.max_attempts = 4;
    if (is_pipe) options.key_fields = {"DeviceId"};
    return options;
  }

  ConsumerOptions options;
  KeyReader reader;
  DeliveryBuilder builder{options, reader};
  AckTracker tracker;
  std::deque<Poison> poison;
  bool has_claimed = false;
};

class GroupModel {
 public:
  GroupModel(unsigned seed, bool is_pipe) : random_(seed), is_pipe_(is_pipe) { restart(); }

  void run() {
    for (int step = 0; step < 1500 && !::testing::Test::HasFailure(); ++step) act();
    down_ = false;
    // Only a success beside it shows that an entry is poison, so good ones keep coming.
    const EntryId last = stream_.info().last;
    for (int round = 0; delivered_ < last || (!pending_.empty() && pending_.begin()->first <= last);
         ++round) {
      ASSERT_LT(round, 20'000) << "entries stay pending for ever";
      add(Kind::good, "spare");
      read();
      for (int i = 0; i < 4; ++i) {
        write();
        report();
      }
    }
  }

  std::size_t dead = 0;
  std::size_t deaths = 0;

 private:
  enum class Kind : std::uint8_t { good, bad, killer };
  struct Written {
    Kind kind;
    std::string device;
    bool handled = false;
  };

  void act() {
    const auto roll = random_() % 1000;
    if (roll < 200) {
      const Kind kind = roll < 2 ? Kind::killer : roll < 10 ? Kind::bad : Kind::good;
      add(kind, std::to_string(random_() % 25));
    } else if (roll < 350) {
      read();
    } else if (roll < 700) {
      write();
    } else if (roll < 990) {
      report();
    } else if (roll < 997) {
      down_ = !down_ && roll < 992;
      had_outage_ = had_outage_ || down_;
    } else if (!is_on_trial()) {
      restart();
    }
  }

  /// A crash during a trial counts against the entry, whatever its cause.
  [[nodiscard]] bool is_on_trial() const {
    return std::ranges::any_of(
        pending_, [](const auto& entry) { return Attempts{entry.second}.died_on_trial(); });
  }

  void add(Kind kind, const std::string& device) {
    written_.push_back({.kind = kind, .device = device});
    stream_.add({.ms = written_.size()}, device, "v");
  }

  Written& written(EntryId id) { return written_.at(id.ms - 1); }

  void restart() { process_ = std::make_unique<MemberProcess>(is_pipe_, settings_, now_); }

  /// Claims all that is pending, the first time, and then reads new entries.
  void read() {
    MemberProcess& process = *process_;
    if (is_pipe_ && process.tracker.suspects() > 0) return;
    const bool claims = !std::exchange(process.has_claimed, true);
    const auto page =
        claims ? stream_.read({}, stream_.size()) : stream_.read(delivered_, 1 + (random_() % 9));
    std::vector<Entry> entries;
    std::vector<Pending> counts;
    for (const Entry& entry : page->entries) {
      if (claims && !pending_.contains(entry.id())) continue;
      entries.push_back(entry);
      counts.push_back({.id = entry.id(), .deliveries = ++pending_[entry.id()]});
      delivered_ = std::max(delivered_, entry.id());
    }
    process.builder.add(entries, counts, process.tracker, process.poison);
    process.builder.hand_over();
    process.options.queue->trigger();
  }

  void write() {
    now_ += 15ms;
    queue::Queue& queue = *process_->options.queue;
    std::vector<EntryId> batch;
    const auto show = [&](std::string_view, const queue::Value& value, queue::Origin) {
      batch.push_back(Packed(queue::delivery_in(value)->bytes.data()).id());
    };
    if (!queue.next(now_, show)) return;
    const auto has = [&](Kind kind) {
      return std::ranges::any_of(batch, [&](EntryId id) { return written(id).kind == kind; });
    };
    if (has(Kind::killer)) {
      ++deaths;
      restart();
    } else if (down_ || has(Kind::bad)) {
      if (queue.failed(now_)) queue.resolve_poison(false, "refused", now_);
    } else {
      for (const EntryId id : batch) handle(id);
      queue.succeeded(now_);
    }
  }

  void handle(EntryId id) {
    written(id).handled = true;
    EntryId& newest = newest_[written(id).device];
    EXPECT_TRUE(!is_pipe_ || id >= newest) << "entry " << id.ms << " followed " << newest.ms;
    newest = std::max(newest, id);
  }

  /// Records trials, writes dead letters and acknowledges.
  void report() {
    MemberProcess& process = *process_;
    for (const TrialNote& note : process.tracker.collect(process.poison)) {
      if (pending_.contains(note.id)) pending_[note.id] = note.during.value_or(note.before).count;
    }
    for (const Poison& poison : std::exchange(process.poison, {})) {
      // With no time to wait, two outages around one success look like poison.
      const bool may_fail = had_outage_ && poison.reason == "refused";
      EXPECT_TRUE(written(poison.id).kind != Kind::good || may_fail)
          << "entry " << poison.id.ms << " is innocent: " << poison.reason;
      buried_.insert(poison.id);
      ++dead;
      process.tracker.settle(poison.id);
    }
    std::vector<EntryId> settled;
    process.tracker.take_settled(settled);
    for (const EntryId id : settled) {
      EXPECT_TRUE(is_done(id)) << "entry " << id.ms << " was acknowledged too soon";
      pending_.erase(id);
    }
  }

  /// Whether it is handled or a dead letter, or a pipe has been given a newer entry of its key.
  bool is_done(EntryId id) {
    if (written(id).handled || buried_.contains(id)) return true;
    for (EntryId later{.ms = id.ms + 1}; is_pipe_ && later <= delivered_; ++later.ms) {
      if (written(later).device == written(id).device) return true;
    }
    return false;
  }

  std::mt19937 random_;
  bool is_pipe_;
  HubSettings settings_ = settings_for(1);
  queue::Time now_;
  std::unique_ptr<MemberProcess> process_;
  bool down_ = false;
  bool had_outage_ = false;

  FakeStream stream_;
  std::vector<Written> written_;
  /// The group: its place, and the delivery count of each pending entry.
  EntryId delivered_;
  std::map<EntryId, std::int64_t> pending_;
  std::set<EntryId> buried_;
  std::map<std::string, EntryId> newest_;
};

void explore_group(bool is_pipe) {
  std::size_t dead = 0;
  std::size_t deaths = 0;
  for (unsigned seed = 1; seed <= 150 && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    GroupModel model(seed, is_pipe);
    model.run();
    dead += model.dead;
    deaths += model.deaths;
  }
  EXPECT_GT(dead, 300);
  EXPECT_GT(deaths, 300);
}

TEST(Group, AWorkerAcknowledgesOnlyWhatIsDone) { explore_group(false); }
TEST(Group, APipeAlsoWritesNoOldValueAfterANewOne) { explore_group(true); }

}  // namespace
}  // namespace fanhub::testing
