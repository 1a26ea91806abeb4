#include "hub/courier.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "record/json_writer.hpp"
#include "record/packed.hpp"

namespace fanhub {
namespace {

bool is_claimed(const Interest& interest, std::string_view topic, std::size_t stream, EntryId id,
                bool retained) {
  return std::ranges::any_of(interest.claimed, [&](const Claim& claim) {
    // A dispatched record has no place in a stream. One that is new is after every claim's start.
    const bool after = stream == no_stream ? !retained : id > claim.from[stream];
    return (after || (retained && claim.snapshot)) && claim.topics.matches(topic);
  });
}

}  // namespace

Courier::Courier(const HubSettings& settings, Roster& roster, Log& log)
    : settings_(settings),
      roster_(roster),
      log_(log),
      decoder_(settings.layout),
      staging_(roster.budget()),
      fits_(settings.streams.size()) {
  if (settings.retain) retained_.emplace(*settings.retain, settings.max_retained);
}

void Courier::deliver(const Batch& batch, std::span<Subscriber* const> takers) {
  for (Subscriber* const taker : takers) taker->feed->takers.push_back(taker);
  stage(batch);
  for (Feed* const feed : staging_.feeds()) {
    roster_.reclaim();
    const auto slices = staging_.build(*feed, batch.stream);
    // Live members come first, or one that rejoins here would get the batch twice.
    if (batch.live) offer_live(*feed, batch, slices);
    for (Subscriber* const taker : feed->takers) serve(*taker, batch.stream, slices);
  }
  staging_.clear();
  stems_.clear();
  shared_stem_ = nullptr;
  for (Subscriber* const taker : takers) {
    taker->feed->takers.clear();
    serve(*taker, batch.stream, {});
  }
  if (batch.live) settle_deferred(batch);
}

void Courier::stage(const Batch& batch) {
  const std::string& stream = settings_.streams[batch.stream];
  const bool retaining = batch.live && retained_;
  Fit& fit = fits_[batch.stream];
  std::int64_t count = batch.base;
  for (const Entry& entry : batch.entries) {
    if (count != unknown_count) ++count;
    const auto topic = decoder_.open(entry, stream);
    if (!topic) {
      if (!fit.seen && !fit.problem) fit.problem = decoder_.problem();
      reject(batch, entry);
      continue;
    }
    if (!fit.seen) fit = {.seen = true, .problem = {}};
    find_feeds(*topic, batch.stream, entry.id(), !batch.live);
    if (matches_.empty()) {
      counts_.unwatched += batch.live ? 1 : 0;
      if (!retaining) continue;
    }
    const Record record{.topic = *topic,
                        .stream = stream,
                        .sender = {},
                        .id = entry.id(),
                        .count = count,
                        .fields = decoder_.fields()};
    if (retaining) retain(record);
    add(record);
  }
}

void Courier::find_feeds(std::string_view topic, std::size_t stream, EntryId id, bool takers_only) {
  matches_.clear();
  roster_.router().for_each_feed(topic, [&](Feed& feed) {
    const Interest& interest = *feed.interest;
    if (takers_only && feed.takers.empty()) return;
    if (!interest.claimed.empty() && is_claimed(interest, topic, stream, id, false)) return;
    if (feed.picks.empty() && stream != no_stream) give_stem(feed, stream);
    matches_.push_back(&feed);
  });
}

void Courier::give_stem(Feed& feed, std::size_t stream) {
  // Records that wait for `latest` can overtake each other, so none is a place to resume from.
  if (!feed.interest->format.positioned() || feed.interest->latest) return;
  const bool shared = feed.interest->owner == nullptr || feed.members.front()->trails.empty();
  if (shared && shared_stem_ != nullptr) {
    feed.stem = shared_stem_;
    return;
  }
  const Position position = roster_.position(shared ? nullptr : feed.members.front());
  feed.stem = &*stems_.insert(position_stem(position, stream, settings_.streams)).first;
  if (shared) shared_stem_ = feed.stem;
}

void Courier::reject(const Batch& batch, const Entry& entry) {
  // The live reader has counted whatever came after the start.
  if (!batch.live && entry.id() > roster_.track(batch.stream).start) return;
  ++counts_.rejected;
  log_.write(Level::warning, "rejected", [&] {
    return "rejected entry " + entry.id().text() + " of stream " +
           quote(settings_.streams[batch.stream]) + ": " + decoder_.problem();
  });
}

void Courier::add(const Record& record, const Context* context) {
  for (const Feed* const feed : matches_) check_key(record, "latest", feed->interest->latest);
  staging_.add(record, matches_, context);
}

void Courier::check_key(const Record& record, const char* option,
                        const std::optional<std::string>& field) {
  if (!field || field->empty() || find_any_case(record.fields, *field) != nullptr) return;
  log_.write(Level::warning, option, [&] {
    return "a record of topic " + quote(record.topic) + " lacks the field in " + option + '=' +
           quote(*field) + ", so it replaces others that lack it too; its fields are " +
           list_names(record.fields);
  });
}

void Courier::retain(const Record& record) {
  check_key(record, "retain", settings_.retain);
  const std::size_t evicted = retained_ ? retained_->keep(record) : 0;
  if (evicted == 0) return;
  counts_.evicted += static_cast<std::int64_t>(evicted);
  warn_of_full_cache();
}

void Courier::warn_of_full_cache() {
  log_.write(Level::warning, "evicted", [] {
    return std::string("max_retained is spent, so snapshots will lack the oldest records");
  });
}

// A write to a socket costs as much as routing dozens of entries. So a reader that is behind writes
// once for several pages, which also ends the delay sooner.
void Courier::settle_deferred(const Batch& batch) {
  constexpr std::size_t most_entries = 50'000;
  if (deferring_.empty()) return;
  deferred_entries_ += batch.entries.size();
  if (batch.more && deferred_entries_ < most_entries &&
      *roster_.budget() < settings_.max_buffered / 8) {
    return;
  }
  for (const Sink* const sink : deferring_) {
    if (Subscriber* const subscriber = roster_.find(sink)) {
      subscriber->deferring = false;
      subscriber->sink->edit([](Backlog& /*unchanged*/) {});
    }
  }
  deferring_.clear();
  deferred_entries_ = 0;
}

void Courier::offer_live(const Feed& feed, const Batch& batch, std::span<const Slice> slices) {
  const std::size_t stream = batch.stream;
  for (Subscriber* const member : feed.members) {
    if (member->trails.contains(stream)) continue;
    if (batch.more && member->sink->defer(slices)) {
      if (!std::exchange(member->deferring, true)) deferring_.push_back(member->sink.get());
      continue;
    }
    if (member->sink->offer(slices)) continue;
    roster_.place(
        *member, stream,
        {.mark = slices.front().start(), .excused = roster_.track(stream).cursor.excused});
  }
}

void Courier::serve(Subscriber& taker, std::size_t stream, std::span<const Slice> slices) {
  // It is no taker any more if it has been served, or was shed since the batch began.
  const auto found = taker.trails.find(stream);
  if (found == taker.trails.end()) return;
  const std::optional<Cursor> next = found->second.taking;
  if (!next) return;

  const EntryId seen = found->second.cursor.mark.id;
  while (!slices.empty() && slices.front().run->items.back().id <= seen) slices = slices.subspan(1);
  if (slices.size() == 1) {
    Slice unseen = slices.front();
    const auto& items = unseen.run->items;
    unseen.first = static_cast<std::size_t>(
        std::ranges::upper_bound(items, seen, {}, &Run::Item::id) - items.begin());
    Roster::give(taker, {&unseen, 1});
  } else {
    Roster::give(taker, slices);
  }

  if (next->mark.id >= roster_.track(stream).cursor.mark.id) {
    roster_.rejoin(taker, stream);
  } else {
    roster_.place(taker, stream, *next);
  }
}

void Courier::deliver(const Parcel& parcel) {
  const char* at = parcel.records.view().data();
  for (const Context& context : parcel.contexts) {
    const Packed packed(at);
    at += packed.size();
    const Record record = packed.unpack(fields_);
    retain(record);
    find_feeds(record.topic, no_stream, {}, false);
    add(record, &context);
  }
  const Subscriber* const sender = roster_.router().named(parcel.sender);
  for (const Feed* const feed : staging_.feeds()) {
    roster_.reclaim();
    const auto slices = staging_.build(*feed, no_stream);
    for (Subscriber* const member : feed->members) {
      if (member != sender && !member->sink->offer(slices)) roster_.tell(*member, Gap{});
    }
  }
  staging_.clear();
}

void Courier::deliver_snapshot(Subscriber& subscriber, std::int64_t serial) {
  if (!retained_) return;
  Feed& feed = *subscriber.feed;
  const auto& streams = settings_.streams;
  retained_->for_each(feed.interest->topics, serial, [&](const Record& record) {
    const auto found = std::ranges::find(streams, record.stream);
    const std::size_t stream =
        found == streams.end() ? no_stream : static_cast<std::size_t>(found - streams.begin());
    if (!is_claimed(*feed.interest, record.topic, stream, record.id, true)) {
      staging_.add(record, std::array{&feed});
    }
  });
  roster_.reclaim();
  if (!feed.picks.empty()) Roster::give(subscriber, staging_.build(feed, no_stream));
  staging_.clear();
}

bool Courier::warm(std::size_t stream, std::span<const Entry> entries) {
  const std::string& name = settings_.streams[stream];
  for (const Entry& entry : entries) {
    const auto topic = decoder_.open(entry, name);
    if (!topic) continue;
    const Record record{.topic = *topic,
                        .stream = name,
                        .sender = {},
                        .id = entry.id(),
                        .fields = decoder_.fields()};
    if (!retained_ || !retained_->keep_older(record)) {
      warn_of_full_cache();
      return false;
    }
  }
  return true;
}

}  // namespace fanhub
