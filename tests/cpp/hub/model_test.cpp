// Runs a hub against fake streams through seeded histories of writes, trims, deletions, flushes,
// older copies, late replicas, holes, stalls, disconnections and resumptions, with replies that
// arrive late, and checks the promise: each subscriber gets exactly its records, in order, or is
// told of a gap first.
#include <gtest/gtest.h>

#include <array>
#include <list>
#include <random>
#include <set>

#include "fakes.hpp"
#include "position/since.hpp"

namespace fanhub::testing {
namespace {

constexpr std::size_t stream_count = 2;
const std::array<std::string, 4> topics{"a/1", "a/2", "b", "c"};

struct Hazards {
  bool trims = false;
  bool deletions = false;
  bool flushes = false;
  /// The server is replaced by one that lacks the last entries, with no sign on the link.
  bool older_copies = false;
  /// Any page may come from a replica that is behind.
  bool late_replicas = false;
  /// Entries go from behind the first, as with XTRIM ACKED.
  bool holes = false;
  std::size_t budget = std::size_t{1} << 30;
};

/// What was written to a stream, in all of its lives. A record's Value is its index here.
struct Written {
  EntryId id;
  std::string topic;
  bool removed = false;
  /// The server was replaced by one that never had it.
  bool forgotten = false;
};

struct Progress {
  /// The index of the first record that has not been accounted for.
  std::size_t next = 0;
  /// Records before this index may or may not arrive.
  std::size_t owed_from = 0;
  bool told = false;
  /// Reported deletions end here; until then any record may be missing.
  EntryId holes_until;
  /// Holes show only in the counts, so their gap may come after later records. These await it.
  std::vector<EntryId> unexplained;
  /// It has had a record that the server then forgot, and no gap since.
  bool misled = false;
};

struct Client {
  Selector topics;
  std::shared_ptr<Mailbox> mailbox;
  std::array<Progress, stream_count> progress;
  /// While it is disconnected.
  std::string position;

  [[nodiscard]] bool behind(Hub& hub, std::size_t s) const {
    return hub.position(*mailbox).at(tag_at(s)) != hub.position().at(tag_at(s));
  }
};

class Model {
 public:
  Model(unsigned seed, Hazards hazards)
      : random_(seed), hazards_(hazards), hub_(make_settings(hazards), log_, [] {}) {
    for (int i = below(30); i > 0; --i) write();
    // For a reader who is before the first entry, holes look like trimming at the front.
    while (hazards.holes && (streams_[0].size() == 0 || streams_[1].size() == 0)) write();
    for (std::size_t s = 0; s < stream_count; ++s)
      hub_.scanner().begin(key_at(s), streams_[s].info());
  }

  void run() {
    for (int step = 0; step < 1500 && !::testing::Test::HasFailure(); ++step) act();
    settle();
    for (Client& client : clients_) {
      for (std::size_t s = 0; s < stream_count; ++s) {
        account(client, s, written_[s].size());
        EXPECT_EQ(client.progress[s].unexplained.size(), 0) << "lost records in holes silently";
        EXPECT_FALSE(client.progress[s].misled) << "was not told of an older copy";
      }
    }
    EXPECT_EQ(figure(hub_, "catching_up"), 0);
    EXPECT_EQ(figure(hub_, "buffered_bytes"), 0);
  }

  std::int64_t delivered = 0;
  std::int64_t gaps = 0;
  std::int64_t pages = 0;

 private:
  static HubSettings make_settings(const Hazards& hazards) {
    HubSettings settings = settings_for(2);
    settings.max_buffer = 1500;
    settings.max_buffered = hazards.budget;
    return settings;
  }

  int below(std::size_t bound) { return static_cast<int>(random_() % bound); }
  std::size_t any_stream() { return random_() % stream_count; }
  Client& any_client() { return *std::next(clients_.begin(), below(clients_.size())); }

  void act() {
    const int roll = below(100);
    if (roll < 25) {
      for (int i = below(8); i >= 0; --i) write();
    } else if (roll < 50) {
      step_live(any_stream());
    } else if (roll < 70) {
      step_catch_up();
    } else if (roll < 73) {
      damage(any_stream());
    } else if (clients_.empty() || (roll < 75 && clients_.size() < 8)) {
      join();
    } else if (roll < 79) {
      toggle(any_client());
    } else {
      consume(any_client(), below(40));
    }
  }

  void write() {
    const std::size_t s = any_stream();
    now_ = below(2) == 0 ? EntryId{.ms = now_.ms, .sequence = now_.sequence + 1}
                         : EntryId{.ms = now_.ms + 1 + (random_() % 3)};
    const std::string& topic = topics[random_() % topics.size()];
    streams_[s].add(now_, topic, std::to_string(written_[s].size()));
    written_[s].push_back({.id = now_, .topic = topic});
  }

  void damage(std::size_t s) {
    FakeStream& stream = streams_[s];
    const int kind = below(10);
    if (hazards_.trims && kind < 6) stream.trim_to(random_() % 120);
    if (hazards_.deletions && kind > 5 && kind < 9 && stream.size() > 0) {
      stream.erase(random_() % stream.size());
    }
    // A stream that comes and goes between two reads cannot be noticed, by anyone.
    if (hazards_.flushes && kind == 9 && may_flush(s)) stream.flush();
    if (hazards_.older_copies && kind < 3 && stream.size() > 10) roll_back(s, 1 + (random_() % 9));
    if (hazards_.holes && kind < 5 && stream.size() > 10) {
      const std::size_t from = 1 + (random_() % (kind < 3 ? 3 : stream.size() - 2));
      stream.trim_between(from, from + (random_() % (stream.size() - from)));
    }
    for (Written& record : written_[s]) record.removed = true;
    for (const auto& item : stream.items()) written_[s][std::stoul(item.value)].removed = false;
  }

  void roll_back(std::size_t s, std::size_t entries) {
    const auto& items = streams_[s].items();
    for (std::size_t i = items.size() - entries; i < items.size(); ++i) {
      const std::size_t index = std::stoul(items[i].value);
      written_[s][index].forgotten = true;
      for (Client& client : clients_) {
        Progress& progress = client.progress[s];
        const bool has_had =
            progress.next > index && client.topics.matches(written_[s][index].topic);
        progress.misled = progress.misled || (has_had && client.mailbox && !client.behind(hub_, s));
      }
    }
    streams_[s].roll_back(entries);
  }

  std::unique_ptr<OwnedPage> read(std::size_t s, EntryId after, std::size_t count) {
    if (!hazards_.late_replicas || streams_[s].size() < 2 || below(3) > 0) {
      return streams_[s].read(after, count, s);
    }
    FakeStream replica = streams_[s];
    replica.roll_back(random_() % std::min<std::size_t>(replica.size(), 40));
    auto owned = replica.read(after, count, s);
    owned->page.short_replica = owned->page.may_be_late = replica.info().last < after;
    return owned;
  }

  bool may_flush(std::size_t s) {
    const FakeStream& stream = streams_[s];
    if (stream.size() == 0 || hub_.live_id(tag_at(s)) < stream.items().front().id) return false;
    const auto first = std::stoul(stream.items().front().value);
    return std::ranges::all_of(clients_, [&](const Client& client) {
      return client.mailbox && client.progress[s].next > first;
    });
  }

  /// Asks for a page, or takes the answer: the stream moves on in between.
  void step_live(std::size_t s) {
    if (const auto page = std::exchange(live_pages_[s], nullptr)) {
      hub_.scanner().read_live(page->page);
    } else {
      live_pages_[s] = read(s, hub_.live_id(tag_at(s)), 1 + (random_() % 20));
    }
  }

  void step_catch_up() {
    if (!request_) {
      request_ = hub_.scanner().next_request();
    } else if (!page_) {
      page_ = read(index_of(request_->stream), request_->from.mark.id, 1 + (random_() % 30));
    } else {
      hub_.scanner().read_requested(*request_, page_->page);
      ++pages;
      request_.reset();
      page_.reset();
    }
  }

  void join() {
    const std::array<Selector, 5> choices{Selector({"b"}, {}), Selector({"a/1", "c"}, {}),
                                          Selector({"a/1"}, {"a/"}), Selector({}, {""}),
                                          Selector({"quiet"}, {})};
    Client& client = clients_.emplace_back();
    client.topics = choices[random_() % choices.size()];
    Start since;
    for (std::size_t s = 0; s < stream_count; ++s) {
      if (const auto mark = choose_start(s, client.progress[s])) since.marks[tag_at(s)] = *mark;
    }
    connect(client, std::move(since));
  }

  std::optional<Mark> choose_start(std::size_t s, Progress& progress) {
    const auto index_after = [&](EntryId id) {
      const auto found = std::ranges::upper_bound(written_[s], id, {}, &Written::id);
      return static_cast<std::size_t>(found - written_[s].begin());
    };
    // Without counters in the mark, nobody can know of holes, or of a life of the stream that has
    // ended.
    const bool needs_counts = hazards_.flushes || hazards_.holes || hazards_.older_copies;
    const int kind = needs_counts || written_[s].empty() ? 0 : below(4);
    if (kind == 0) {
      progress.next = index_after(hub_.live_id(tag_at(s)));
      progress.owed_from = hub_.live_id(tag_at(s)) || !hazards_.flushes ? 0 : written_[s].size();
      return std::nullopt;
    }
    if (kind == 1) {
      progress.owed_from =
          hazards_.trims || hazards_.deletions ? index_after(hub_.live_id(tag_at(s))) : 0;
      return Mark{.id = {}, .basis = Mark::Basis::oldest};
    }
    // An id that the stream has had, maybe ahead of this hub's reader; or a time, maybe to come.
    const EntryId id = written_[s][random_() % written_[s].size()].id;
    const Mark mark = kind == 2 ? Mark{.id = id, .basis = Mark::Basis::given}
                                : Mark{.id = EntryId{.ms = id.ms + (random_() % 40)}.previous(),
                                       .basis = Mark::Basis::time};
    progress.next = index_after(mark.id);
    floors_[&progress] = mark.id;
    return mark;
  }

  void connect(Client& client, Start since) {
    SubscriptionSpec spec = spec_to(client.topics.exact(), client.topics.prefixes());
    spec.since = std::move(since);
    client.mailbox = subscribe(hub_, std::move(spec));
  }

  void toggle(Client& client) {
    const auto& streams = hub_.settings().streams;
    if (!client.mailbox) {
      connect(client, parse_since(client.position, streams));
      return;
    }
    client.position =
        position_text(client.mailbox->position(hub_.position(*client.mailbox), false));
    hub_.unsubscribe(*client.mailbox);
    for (Progress& progress : client.progress) progress.misled = false;
    client.mailbox.reset();
  }

  bool consume(Client& client, int most) {
    for (int i = 0; client.mailbox && i < most && client.mailbox->wait({}); ++i) {
      if (const auto slice = client.mailbox->take(1)) {
        const std::size_t s = index_of(slice->batch->stream);
        const std::size_t index = std::stoul(value_of(*slice));
        EXPECT_TRUE(client.topics.matches(written_[s][index].topic));
        EXPECT_GE(index, client.progress[s].next) << "repeated or out of order";
        EXPECT_GT(written_[s][index].id, floors_[&client.progress[s]]);
        account(client, s, index);
        client.progress[s].next = index + 1;
        client.progress[s].told = false;
        ++delivered;
      } else if (const auto gap = client.mailbox->take_gap()) {
        Progress& progress = client.progress.at(index_of(gap->stream));
        progress.told = true;
        progress.holes_until = std::max(progress.holes_until, gap->until);
        progress.misled = false;
        std::erase_if(progress.unexplained, [&](EntryId id) { return id <= gap->until; });
        ++gaps;
      } else {
        return false;
      }
    }
    return true;
  }

  /// Every record of the client's that it has skipped must be gone, and have been reported.
  void account(Client& client, std::size_t s, std::size_t end) {
    Progress& progress = client.progress[s];
    for (std::size_t i = progress.next; i < end; ++i) {
      const Written& record = written_[s][i];
      if (!client.topics.matches(record.topic) || record.id <= floors_[&progress]) continue;
      ASSERT_TRUE(record.removed) << "skipped record " << i << ", which Redis still has";
      if (i < progress.owed_from || progress.told || record.id <= progress.holes_until) continue;
      // What is written and forgotten between two reads cannot be noticed.
      if (record.forgotten) continue;
      ASSERT_TRUE(hazards_.holes) << "lost record " << i << " silently";
      progress.unexplained.push_back(record.id);
    }
  }

  void settle() {
    hazards_.late_replicas = false;
    for (Client& client : clients_) {
      if (!client.mailbox) toggle(client);
    }
    for (int quiet = 0, round = 0; quiet < 10; ++round) {
      ASSERT_LT(round, 20'000) << "catching up does not end";
      const auto before = std::tuple(delivered, pages, hub_.position());
      for (std::size_t s = 0; s < stream_count; ++s) step_live(s);
      step_catch_up();
      for (Client& client : clients_) consume(client, 1000);
      quiet = before == std::tuple(delivered, pages, hub_.position()) ? quiet + 1 : 0;
    }
  }

  std::mt19937 random_;
  Hazards hazards_;
  Log log_;
  Hub hub_;
  EntryId now_{.ms = 1'800'000'000'000};
  std::array<FakeStream, stream_count> streams_;
  std::array<std::vector<Written>, stream_count> written_;
  std::array<std::unique_ptr<OwnedPage>, stream_count> live_pages_;
  std::optional<PageRequest> request_;
  std::unique_ptr<OwnedPage> page_;
  std::list<Client> clients_;
  /// Nothing at or before this id was asked for.
  std::map<const Progress*, EntryId> floors_;
};

/// Returns the number of gaps.
std::int64_t explore(const Hazards& hazards) {
  std::int64_t gaps = 0;
  std::int64_t pages = 0;
  std::int64_t delivered = 0;
  for (unsigned seed = 1; seed <= 150 && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Model model(seed, hazards);
    model.run();
    gaps += model.gaps;
    pages += model.pages;
    delivered += model.delivered;
  }
  EXPECT_GT(pages, 1000);
  EXPECT_GT(delivered, 100'000);
  return gaps;
}

TEST(Model, NothingRemovedMeansNoGap) { EXPECT_EQ(explore({}), 0); }
TEST(Model, SheddingLosesNothing) { EXPECT_EQ(explore({.budget = 3000}), 0); }
TEST(Model, Trims) { EXPECT_GT(explore({.trims = true}), 0); }
TEST(Model, Deletions) { EXPECT_GT(explore({.deletions = true}), 0); }
TEST(Model, Flushes) { EXPECT_GT(explore({.flushes = true}), 0); }
TEST(Model, OlderCopies) { EXPECT_GT(explore({.older_copies = true}), 0); }
TEST(Model, LateReplicasMeanNoGap) { EXPECT_EQ(explore({.late_replicas = true}), 0); }
TEST(Model, Holes) { EXPECT_GT(explore({.holes = true}), 0); }
TEST(Model, HolesOnASmallBudget) { EXPECT_GT(explore({.holes = true, .budget = 3000}), 0); }
TEST(Model, OlderCopiesAndTrims) { EXPECT_GT(explore({.trims = true, .older_copies = true}), 0); }
TEST(Model, OlderCopiesAndTrimsOnASmallBudget) {
  EXPECT_GT(explore({.trims = true, .older_copies = true, .budget = 3000}), 0);
}
TEST(Model, TrimsAndDeletionsOnASmallBudget) {
  EXPECT_GT(explore({.trims = true, .deletions = true, .budget = 3000}), 0);
}
TEST(Model, Everything) {
  EXPECT_GT(explore({.trims = true, .deletions = true, .flushes = true, .budget = 3000}), 0);
}

}  // namespace
}  // namespace fanhub::testing
