#include "bookmark/bookmark.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "os/process_tag.hpp"

namespace fanhub {
namespace {

constexpr std::chrono::milliseconds save_period(250);
// With more readers than this, storing one's place leaves the rest and the group to the next tick.
constexpr std::size_t few_readers = 100;

std::string random_name() {
  std::random_device source;
  return std::to_string(std::uniform_int_distribution<std::uint64_t>()(source));
}

}  // namespace

Bookmark::Bookmark(const Executor& executor, redis::Connection& connection,
                   const BookmarkSettings& settings, Hub& hub, Log& log,
                   std::function<bool()> serving)
    : hub_(hub),
      serving_(std::move(serving)),
      timer_(executor),
      ended_(std::make_shared<std::vector<const Mailbox*>>()) {
  Places::Options options{.stream = {},
                          .hub = random_name(),
                          .process = process_tag(),
                          .abandon_after = settings.abandon_after,
                          .has_ended = has_ended};
  for (const std::string& stream : hub.settings().streams) {
    options.stream = stream;
    keepers_.emplace_back(connection, settings.group, options, log);
  }
}

void Bookmark::load(const Promise& promise, std::size_t stream) {
  if (stream == keepers_.size()) {
    promise->succeed();
    return;
  }
  const Mark live = hub_.position()[stream];
  const auto on_loaded = [=, this] {
    backlog_ = backlog_ || keepers_[stream].loaded().value_or(live).id != live.id;
    load(promise, stream + 1);
  };
  keepers_[stream].load(live, on_loaded, [promise](const Error& error) { promise->fail(error); });
}

void Bookmark::start() {
  after(timer_, save_period, [this] { tick(); });
}

void Bookmark::follow(std::shared_ptr<Mailbox> mailbox, SubscriptionSpec& spec) {
  if (spec.remote || !spec.since.empty()) return;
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
  const Places::Number number = ++last_number_;
  const Position live = hub_.position();
  for (std::size_t i = 0; i < keepers_.size(); ++i) {
    PlaceKeeper& keeper = keepers_[i];
    spec.since.push_back(
        keeper.places().join(number, mailbox->identity(), keeper.loaded(), live[i], wall_time()));
    if (!keeper.failing()) keeper.save({});
  }
  mailbox->on_end([ended = ended_, key] { ended->push_back(key); });
  readers_.emplace(key, Reader{.mailbox = std::move(mailbox), .number = number, .name = spec.name});
}

void Bookmark::store(const Mailbox& mailbox, const Promise& promise) {
  const bool surveys =
      readers_.size() <= few_readers || !std::ranges::all_of(keepers_, &PlaceKeeper::has_hash);
  if (surveys) {
    survey();
  } else if (const auto found = readers_.find(&mailbox); found != readers_.end()) {
    observe(found->second, mailbox.ended());
  }
  const PlaceKeeper::OnSaved on_saved = answering(promise);
  for (PlaceKeeper& keeper : keepers_) keeper.save({.move_group = surveys}, on_saved);
}

void Bookmark::refresh(const Promise& promise) {
  const PlaceKeeper::OnSaved on_saved = answering(promise);
  for (PlaceKeeper& keeper : keepers_) {
    if (keeper.has_hash() && !keeper.failing() && keeper.read_due(/*waits=*/true)) {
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
  survey();
  for (PlaceKeeper& keeper : keepers_) keeper.save_last();
}

void Bookmark::tick() {
  if (stopped_) return;
  if (std::ranges::all_of(keepers_, &PlaceKeeper::rested)) {
    survey();
    for (PlaceKeeper& keeper : keepers_) {
      keeper.save({.read = keeper.read_due(/*waits=*/false), .move_group = true});
    }
  }
  start();
}

void Bookmark::survey() {
  const Position live = hub_.position();
  const bool holds = backlog_ && !followed_ && !serving_();
  for (std::size_t i = 0; i < keepers_.size(); ++i) {
    // A run with wrong options must leave the entries to the next.
    const bool stays = hub_.nothing_fits(i);
    if (!stays) keepers_[i].places().move_hub(live[i]);
    keepers_[i].limit_group(holds || stays ? std::nullopt : std::optional(live[i]));
  }
  observe_ended();
  std::erase_if(readers_, [this](const auto& entry) {
    const std::shared_ptr<Mailbox>& mailbox = entry.second.mailbox;
    // One that has ended may yet finish what it has in hand, as long as anyone else holds it.
    const bool done = mailbox->ended() && (mailbox->settled() || mailbox.use_count() == 1);
    observe(entry.second, /*leaves=*/false);
    return done;
  });
}

void Bookmark::observe(const Reader& reader, bool leaves) {
  const Mailbox& mailbox = *reader.mailbox;
  const Position position = mailbox.position(hub_.position(mailbox), /*undone=*/true);
  for (std::size_t i = 0; i < keepers_.size(); ++i) {
    Places& places = keepers_[i].places();
    if (!hub_.nothing_fits(i)) places.move(reader.number, position[i]);
    if (leaves) places.leave(reader.number, mailbox.place_released(), wall_time());
  }
}

void Bookmark::observe_ended() {
  for (const Mailbox* const key : std::exchange(*ended_, {})) {
    const Reader& reader = readers_.at(key);
    observe(reader, /*leaves=*/true);
    const auto named = named_.find(reader.name);
    if (named != named_.end() && named->second == key) named_.erase(named);
  }
}

PlaceKeeper::OnSaved Bookmark::answering(const Promise& promise) const {
  return [promise, left = std::make_shared<std::size_t>(keepers_.size())](const Error* error) {
    if (error != nullptr) promise->fail(*error);
    if (--*left == 0) promise->succeed();
  };
}

}  // namespace fanhub
