// A client adds topics and prefixes that overlap, from now and from the past, through seeded
// histories. It must get each record that any of them asked for once, and end with one lane.
#include "web/lanes.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "fakes.hpp"
#include "web/selection.hpp"

namespace fanhub::testing {
namespace {

using web::Key;
using web::Lane;

const std::array<std::string, 5> lane_topics{"a/1", "a/2", "a/3", "b", "left"};
const std::array<Key, 6> lane_keys{{{.text = "a/1"},
                                    {.text = "a/2"},
                                    {.text = "b"},
                                    {.text = "left"},
                                    {.is_prefix = true, .text = "a/"},
                                    {.is_prefix = true, .text = "a"}}};

class LanesModel final : public web::Outlet {
 public:
  explicit LanesModel(unsigned seed) : random_(seed), hub_(make_settings(), log_, [] {}) {
    for (int i = 0; i < 40; ++i) write();
    for (std::size_t s = 0; s < streams_.size(); ++s) hub_.scanner().begin(s, streams_[s].info());
  }
  LanesModel(const LanesModel&) = delete;
  LanesModel& operator=(const LanesModel&) = delete;
  ~LanesModel() override { lanes_.leave(); }

  void run() {
    for (int step = 0; step < 600 && !::testing::Test::HasFailure(); ++step) act();
    for (int round = 0; round < 200; ++round) {
      for (std::size_t s = 0; s < streams_.size(); ++s) read_live(hub_, streams_[s], s, 100);
      catch_up(hub_, streams_, 100);
      for (const auto& lane : lanes_.all()) consume(*lane, 1000);
      merge();
    }
    expect_all_through(hub_.position());
    EXPECT_LE(lanes_.all().size(), 1);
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
    HubSettings settings = settings_for({"one", "two"});
    settings.max_buffer = 1500;
    return settings;
  }

  std::shared_ptr<void> keep_alive() override { return nullptr; }
  bool offer(Lane& lane, std::span<const Slice> slices) override {
    const bool has_room = lane.backlog().has_room();
    if (has_room) lane.backlog().put(slices);
    return has_room;
  }
  void wake() override {}
  void drop() override { ADD_FAILURE() << "the client was dropped"; }
  void end(Ending /*why*/) override { ADD_FAILURE() << "the hub ended a lane"; }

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
      selection_.remove({{.text = "left"}});
      has_left_ = true;
    } else if (roll < 72) {
      merge();
    } else if (roll < 77) {
      check_position();
    } else if (!lanes_.all().empty()) {
      consume(*lanes_.all()[random_() % lanes_.all().size()], random_() % 20);
    }
  }

  void write() {
    const Written record{.stream = random_() % streams_.size(),
                         .id = {.ms = written_.size() + 1},
                         .topic = lane_topics[random_() % lane_topics.size()]};
    streams_[record.stream].add(record.id, record.topic, std::to_string(written_.size()));
    written_.push_back(record);
  }

  void subscribe() {
    const Key& key = lane_keys[random_() % lane_keys.size()];
    if (has_left_ && key.text == "left") return;
    Position after = hub_.position();
    web::Options options;
    if (random_() % 3 > 0) {
      for (Mark& mark : after) {
        mark = {.id = {.ms = random_() % (mark.id.ms + 1)}, .basis = Mark::Basis::time};
      }
      options.since = lanes_.text_of(after);
    }
    lanes_.release(*selection_.add({key}, options).lane);
    asked_.push_back({.topics = web::select({key}), .after = after});
  }

  void merge() {
    const std::size_t before = lanes_.all().size();
    if (lanes_.may_merge()) lanes_.merge();
    merges += before - lanes_.all().size();
  }

  void consume(Lane& lane, std::size_t most) {
    for (std::size_t i = 0; i < most; ++i) {
      ASSERT_EQ(lane.backlog().next_gap(), nullptr);
      const auto slice = lane.backlog().take(1);
      if (!slice) break;
      Written& record = written_[std::stoul(value_of(*slice))];
      EXPECT_TRUE(is_asked(record)) << "record " << record.id.ms << " was not asked for";
      EXPECT_FALSE(std::exchange(record.received, true)) << "record " << record.id.ms << " twice";
    }
    lanes_.progressed(lane);
  }

  /// A position tells the client that it has everything through there.
  void check_position() {
    now_ += std::chrono::hours(1);
    const auto text = lanes_.fresh_position(now_, std::chrono::seconds(1));
    if (!text) return;
    Position position;
    for (const auto& mark : parse_since(*text, hub_.settings().streams, 0)) {
      position.push_back(mark.value_or(Mark{}));
    }
    expect_all_through(position);
  }

  void expect_all_through(const Position& position) const {
    for (const Written& record : written_) {
      if (record.id > position[record.stream].id || (has_left_ && record.topic == "left")) continue;
      ASSERT_EQ(record.received, is_asked(record)) << "record " << record.id.ms;
    }
  }

  [[nodiscard]] bool is_asked(const Written& record) const {
    return std::ranges::any_of(asked_, [&](const Asked& asked) {
      return asked.topics.matches(record.topic) && record.id > asked.after[record.stream].id;
    });
  }

  std::mt19937 random_;
  Log log_;
  Hub hub_;
  web::Lanes lanes_{hub_, *this};
  web::Selection selection_{hub_, lanes_, Selector({}, {""}), pack};
  std::array<FakeStream, 2> streams_;
  std::vector<Written> written_;
  std::vector<Asked> asked_;
  web::Lanes::Clock::time_point now_ = web::Lanes::Clock::now();
  bool has_left_ = false;
};

TEST(Lanes, EachRecordComesOnceAndTheLanesJoin) {
  std::size_t merges = 0;
  for (unsigned seed = 1; seed <= 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    LanesModel model(seed);
    model.run();
    merges += model.merges;
  }
  EXPECT_GT(merges, 1000);
}

}  // namespace
}  // namespace fanhub::testing
