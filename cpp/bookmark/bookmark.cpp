#include "bookmark/bookmark.hpp"

#include <algorithm>
#include <random>
#include <ranges>
#include <utility>

#include "os/process_tag.hpp"
#include "stream/key_scan.hpp"

namespace fanhub {
namespace {

constexpr std::chrono::milliseconds save_period(250);
// With more readers than this, storing one's place leaves the rest and the group to the next tick.
constexpr std::size_t few_readers = 100;
// Of more streams than this, a tick saves only so many. `max_streams` take less than
// `Places::dead_after` at that pace.
constexpr std::size_t most_in_tick = 125;

using KeeperKind = PlaceKeeper::Kind;

Mark time_mark(std::uint64_t ms) { return {.id = {.ms = ms}, .basis = Mark::Basis::time}; }

std::string random_name() {
  std::random_device source;
  return std::to_string(std::uniform_int_distribution<std::uint64_t>()(source));
}

}  // namespace

Bookmark::Bookmark(const Executor& executor, redis::Connection& connection,
                   const BookmarkSettings& settings, Hub& hub, Log& log,
                   std::function<bool()> serving)
    : connection_(connection),
      group_(settings.group),
      options_{.stream = {},
               .hub = random_name(),
               .process = process_tag(),
               .abandon_after = settings.abandon_after,
               .has_ended = has_ended},
      log_(log),
      hub_(hub),
      serving_(std::move(serving)),
      timer_(executor),
      ended_(std::make_shared<std::vector<const Mailbox*>>()) {}

PlaceKeeper& Bookmark::add_keeper(const std::string& key, KeeperKind kind) {
  options_.stream = key;
  return keepers_.try_emplace(tag_of(key), connection_, group_, options_, kind, log_).first->second;
}

void Bookmark::load(const Promise& promise) {
  const auto& prefix = hub_.settings().streams.prefix;
  for (const auto& [stream, live] : hub_.streams().all())
    add_keeper(live.key, prefix ? KeeperKind::found : KeeperKind::listed);
  if (!prefix) {
    load_keepers(promise);
    return;
  }
  roster_ = tag_of(add_keeper(*prefix + '*', KeeperKind::hash_only).stream());
  // A hash with no stream holds places in one that has ended while nobody read it.
  const std::string end = std::string(PlaceKeeper::infix) + group_;
  const auto on_list = [this, promise, end](const stream::KeyList& list) {
    if (list.failure) {
      promise->fail(*list.failure);
      return;
    }
    for (const std::string& hash : list.keys) {
      const std::string key = hash.substr(0, hash.size() - end.size());
      if (keepers_.contains(tag_of(key))) continue;
      // The roster of a longer prefix is no concern of this hub's.
      if (key.ends_with('*')) continue;
      add_keeper(key, KeeperKind::hash_only);
      hub_.scanner().note_gone(key);
    }
    load_keepers(promise);
  };
  stream::scan_keys(connection_, {.start = *prefix, .end = end, .type = "hash"}, on_list);
}

void Bookmark::load_keepers(const Promise& promise) {
  const auto on_loaded = [this, promise, left = std::make_shared<std::size_t>(keepers_.size())] {
    if (--*left > 0) return;
    finish_loading();
    promise->succeed();
  };
  for (auto& [stream, keeper] : keepers_) {
    const LiveState* const live = hub_.streams().find(stream);
    keeper.load(live == nullptr ? Mark{} : live->cursor.mark, on_loaded, failure_of(promise));
  }
}

void Bookmark::finish_loading() {
  known_ = std::ranges::any_of(
      keepers_, [](auto& each) { return each.second.loaded() || each.second.places().earliest(); });
  for (const auto& [stream, live] : hub_.streams().all()) {
    PlaceKeeper& keeper = keepers_.at(stream);
    if (roster_ && known_) keeper.start_at_origin();
    backlog_ = backlog_ || keeper.loaded().value_or(live.cursor.mark).id != live.cursor.mark.id;
  }
}

void Bookmark::start() {
  after(timer_, save_period, [this] { tick(); });
}

void Bookmark::follow(std::shared_ptr<Mailbox> mailbox, SubscriptionSpec& spec) {
  if (spec.remote || !spec.since.from_now()) return;
  followed_ = true;
  if (spec.snapshot || mailbox->identity().empty()) return;

  observe_ended();
  const Mailbox* const key = mailbox.get();
  if (!spec.name.empty()) {
    // The one that has the name is about to be replaced.
    if (const Mailbox* const earlier = std::exchange(named_[spec.name], key)) {
      observe(readers_.at(earlier), /*leaves=*/true);
    }
  }
  mailbox->on_end([ended = ended_, key] { ended->push_back(key); });
  Reader reader{.mailbox = std::move(mailbox),
                .number = ++last_number_,
                .name = spec.name,
                .topics = spec.feed_key.topics};
  spec.since = join(reader);
  readers_.emplace(key, std::move(reader));
}

Start Bookmark::join(Reader& reader) {
  const Places::Time now = wall_time();
  first_followed_ = first_followed_.value_or(now);
  const bool starting = now - *first_followed_ <= Places::start_window;
  const auto join_in = [&](StreamTag stream, const std::optional<Mark>& group, const Mark& live) {
    PlaceKeeper& keeper = keepers_.at(stream);
    reader.streams.insert(stream);
    const auto mark =
        keeper.places().join(reader.number, reader.mailbox->identity(), group, live, now);
    if (!keeper.failing()) keeper.save({});
    return mark;
  };

  Start start;
  const Mark present = time_mark(hub_.streams().new_position().taken_ms);
  if (!roster_mark_.id) roster_mark_ = present;
  const auto last_there = roster_ ? join_in(*roster_, std::nullopt, present) : std::nullopt;
  const bool returns = last_there.has_value();
  start.marks.taken_ms = last_there.value_or(Mark{}).id.ms;
  for (const StreamTag stream : hub_.streams().named_for(reader.topics)) {
    const auto mark = returns
                          ? join_in(stream, std::nullopt, Mark::origin()).value_or(Mark::origin())
                          : join_in(stream, starting ? keepers_.at(stream).loaded() : std::nullopt,
                                    hub_.streams().at(stream).cursor.mark);
    if (mark) start.marks.emplace_hint(start.marks.end(), stream, *mark);
  }
  for (const auto& [stream, keeper] : keepers_) {
    if (!returns || keeper.kind() != KeeperKind::hash_only || stream == roster_) continue;
    if (!hub_.streams().carries(keeper.stream(), reader.topics)) continue;
    if (const auto mark = join_in(stream, std::nullopt, {})) start.marks.emplace(stream, *mark);
  }
  return start;
}

void Bookmark::on_added(const std::string& key) {
  PlaceKeeper& keeper = add_keeper(key, KeeperKind::found);
  keeper.become(KeeperKind::found);
  if (known_) keeper.start_at_origin();
  for (auto& [mailbox, reader] : readers_) {
    if (mailbox->ended() || !hub_.streams().carries(key, reader.topics)) continue;
    if (!reader.streams.insert(tag_of(key)).second) continue;
    keeper.places().join(reader.number, mailbox->identity(), std::nullopt, Mark::origin(),
                         wall_time());
  }
}

void Bookmark::on_ended(const std::string& key) {
  keepers_.at(tag_of(key)).become(KeeperKind::hash_only);
}

void Bookmark::store(const Mailbox& mailbox, const Promise& promise) {
  const auto found = readers_.find(&mailbox);
  std::vector<StreamTag> streams;
  if (found != readers_.end()) {
    streams.assign(found->second.streams.begin(), found->second.streams.end());
  } else if (!hub_.settings().streams.may_be_many()) {
    streams = all_streams();
  }
  const auto has_hash = [this](StreamTag stream) { return keepers_.at(stream).has_hash(); };
  const bool surveys =
      readers_.size() * std::max(streams.size(), few_streams) <= few_readers * few_streams ||
      !std::ranges::all_of(streams, has_hash);
  if (surveys) {
    survey(streams);
  } else if (found != readers_.end()) {
    observe(found->second, mailbox.ended());
  }
  const PlaceKeeper::OnSaved on_saved = answering(promise, streams.size());
  for (const StreamTag stream : streams)
    keepers_.at(stream).save({.move_group = surveys}, on_saved);
}

void Bookmark::refresh(const Promise& promise) {
  const PlaceKeeper::OnSaved on_saved = answering(promise, keepers_.size());
  for (auto& [stream, keeper] : keepers_) {
    if (keeper.has_hash() && !keeper.failing() &&
        keeper.read_due(/*waits=*/true, keepers_.size())) {
      keeper.save({.read = true}, on_saved);
    } else {
      on_saved(nullptr);
    }
  }
}

void Bookmark::stop() {
  stopped_ = true;
  timer_.cancel();
}

void Bookmark::save() {
  survey(all_streams());
  for (auto& [stream, keeper] : keepers_) keeper.save_last(keepers_.size());
}

void Bookmark::tick() {
  if (stopped_) return;
  std::erase_if(keepers_, [this](const auto& each) {
    const auto has_it = [&](const auto& reader) {
      return reader.second.streams.contains(each.first);
    };
    return each.second.finished() && each.first != roster_ &&
           std::ranges::none_of(readers_, has_it);
  });
  std::vector<StreamTag> due;
  auto next = keepers_.upper_bound(ticked_through_);
  for (std::size_t left = std::min(keepers_.size(), most_in_tick); left > 0; --left, ++next) {
    if (next == keepers_.end()) next = keepers_.begin();
    ticked_through_ = next->first;
    if (next->second.rested()) due.push_back(next->first);
  }
  if (!due.empty()) survey(due);
  for (const StreamTag stream : due) {
    PlaceKeeper& keeper = keepers_.at(stream);
    keeper.save({.read = keeper.read_due(/*waits=*/false, keepers_.size()), .move_group = true});
  }
  start();
}

std::vector<StreamTag> Bookmark::all_streams() const {
  return keepers_ | std::views::keys | std::ranges::to<std::vector>();
}

void Bookmark::survey(std::span<const StreamTag> streams) {
  const bool holds = backlog_ && !followed_ && !serving_();
  for (const StreamTag stream : streams) {
    PlaceKeeper& keeper = keepers_.at(stream);
    if (stream == roster_) {
      roster_mark_ = time_mark(hub_.streams().new_position().taken_ms);
      keeper.places().move_hub(roster_mark_);
    } else if (const LiveState* const live = hub_.streams().find(stream)) {
      // A run with wrong options must leave the entries to the next.
      const bool stays = hub_.nothing_fits(stream);
      if (!stays) keeper.places().move_hub(live->cursor.mark);
      keeper.limit_group(holds || stays ? std::nullopt : std::optional(live->cursor.mark));
    }
  }
  observe_ended();
  for (auto next = readers_.begin(); next != readers_.end();) {
    const std::shared_ptr<Mailbox>& mailbox = next->second.mailbox;
    // One that has ended may yet finish what it has in hand, as long as anyone else holds it.
    if (mailbox->ended() && (mailbox->settled() || mailbox.use_count() == 1)) {
      observe(next->second, /*leaves=*/false);
      next = readers_.erase(next);
    } else {
      observe((next++)->second, streams, /*leaves=*/false);
    }
  }
}

void Bookmark::observe(Reader& reader, bool leaves) {
  observe(reader, std::ranges::to<std::vector>(reader.streams), leaves);
}

void Bookmark::observe(Reader& reader, std::span<const StreamTag> streams, bool leaves) {
  const Mailbox& mailbox = *reader.mailbox;
  const bool ended = mailbox.ended();
  // One that has not ended stands with the live reader in the streams that this lacks.
  const Position own = mailbox.position(hub_.own_marks(mailbox), /*undone=*/true);
  const auto mark_in = [&](StreamTag stream) -> std::optional<Mark> {
    if (stream == roster_) return ended ? time_mark(own.taken_ms) : roster_mark_;
    if (const auto found = own.find(stream); found != own.end()) return found->second;
    const LiveState* const live = ended ? nullptr : hub_.streams().find(stream);
    return live == nullptr ? std::nullopt : std::optional(live->cursor.mark);
  };
  const bool released = leaves && mailbox.place_released();
  for (const StreamTag stream : streams) {
    if (!reader.streams.contains(stream)) continue;
    Places& places = keepers_.at(stream).places();
    if (const auto mark = mark_in(stream)) {
      if (!hub_.nothing_fits(stream)) places.move(reader.number, *mark);
      if (leaves) places.leave(reader.number, released, wall_time());
    } else {
      places.drop(reader.number);
      reader.streams.erase(stream);
    }
  }
}

void Bookmark::observe_ended() {
  for (const Mailbox* const key : std::exchange(*ended_, {})) {
    Reader& reader = readers_.at(key);
    observe(reader, /*leaves=*/true);
    const auto named = named_.find(reader.name);
    if (named != named_.end() && named->second == key) named_.erase(named);
  }
}

PlaceKeeper::OnSaved Bookmark::answering(const Promise& promise, std::size_t rounds) {
  if (rounds == 0) promise->succeed();
  return [promise, left = std::make_shared<std::size_t>(rounds)](const Error* error) {
    if (error != nullptr) promise->fail(*error);
    if (--*left == 0) promise->succeed();
  };
}

}  // namespace fanhub
