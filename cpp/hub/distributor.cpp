#include "hub/distributor.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "record/packed.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

bool is_excluded(const FeedKey& feed_key, std::string_view topic, std::size_t stream, EntryId id,
                 bool retained) {
  return std::ranges::any_of(feed_key.exclusions, [&](const Exclusion& exclusion) {
    // A dispatched record has no place in a stream. One that is new is after every exclusion's
    // start.
    const bool after = stream == no_stream ? !retained : id > exclusion.from[stream];
    return (after || (retained && exclusion.snapshot)) && exclusion.topics.matches(topic);
  });
}

}  // namespace

Distributor::Distributor(const HubSettings& settings, SubscriberRegistry& registry, Log& log)
    : settings_(settings),
      registry_(registry),
      log_(log),
      decoder_(settings.layout),
      encoder_(registry.budget()),
      fits_(settings.streams.size()) {
  if (settings.retain) retained_.emplace(*settings.retain, settings.max_retained);
}

void Distributor::deliver(const EntryBatch& batch, std::span<Subscriber* const> catching_up) {
  for (Subscriber* const subscriber : catching_up)
    subscriber->feed->catching_up.push_back(subscriber);
  stage(batch);
  for (Feed* const feed : encoder_.feeds()) {
    registry_.reclaim();
    const auto slices = encoder_.build(*feed, batch.stream);
    // Live members come first, or one that rejoins here would get the batch twice.
    if (batch.live) offer_live(*feed, batch, slices);
    for (Subscriber* const subscriber : feed->catching_up) serve(*subscriber, batch.stream, slices);
  }
  encoder_.clear();
  prefixes_.clear();
  shared_prefix_ = nullptr;
  for (Subscriber* const subscriber : catching_up) {
    subscriber->feed->catching_up.clear();
    serve(*subscriber, batch.stream, {});
  }
  if (batch.live) settle_deferred(batch);
}

void Distributor::stage(const EntryBatch& batch) {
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

void Distributor::find_feeds(std::string_view topic, std::size_t stream, EntryId id,
                             bool catching_up_only) {
  matches_.clear();
  registry_.router().for_each_feed(topic, [&](Feed& feed) {
    const FeedKey& feed_key = *feed.feed_key;
    if (catching_up_only && feed.catching_up.empty()) return;
    if (!feed_key.exclusions.empty() && is_excluded(feed_key, topic, stream, id, false)) return;
    if (feed.picks.empty() && stream != no_stream) give_prefix(feed, stream);
    matches_.push_back(&feed);
  });
}

void Distributor::give_prefix(Feed& feed, std::size_t stream) {
  // Records that wait for `latest` can overtake each other, so none is a place to resume from.
  if (!feed.feed_key->format.positioned() || feed.feed_key->latest) return;
  const bool shared = feed.feed_key->owner == nullptr || feed.members.front()->catch_ups.empty();
  if (shared && shared_prefix_ != nullptr) {
    feed.prefix = shared_prefix_;
    return;
  }
  const Position position = registry_.position(shared ? nullptr : feed.members.front());
  feed.prefix = &*prefixes_.insert(position_prefix(position, stream, settings_.streams)).first;
  if (shared) shared_prefix_ = feed.prefix;
}

void Distributor::reject(const EntryBatch& batch, const Entry& entry) {
  // The live reader has counted whatever came after the start.
  if (!batch.live && entry.id() > registry_.live_state(batch.stream).start) return;
  ++counts_.rejected;
  log_.write(Level::warning, "rejected", [&] {
    return "rejected entry " + entry.id().text() + " of stream " +
           quote(settings_.streams[batch.stream]) + ": " + decoder_.problem();
  });
}

void Distributor::add(const Record& record, const Context* context) {
  for (const Feed* const feed : matches_) check_key(record, "latest", feed->feed_key->latest);
  encoder_.add(record, matches_, context);
}

void Distributor::check_key(const Record& record, const char* option,
                            const std::optional<std::string>& field) {
  if (!field || field->empty() || find_any_case(record.fields, *field) != nullptr) return;
  log_.write(Level::warning, option, [&] {
    return "a record of topic " + quote(record.topic) + " lacks the field in " + option + '=' +
           quote(*field) + ", so it replaces others that lack it too; its fields are " +
           list_names(record.fields);
  });
}

void Distributor::retain(const Record& record) {
  check_key(record, "retain", settings_.retain);
  const std::size_t evicted = retained_ ? retained_->keep(record) : 0;
  if (evicted == 0) return;
  counts_.evicted += static_cast<std::int64_t>(evicted);
  warn_of_full_cache();
}

void Distributor::warn_of_full_cache() {
  log_.write(Level::warning, "evicted", [] {
    return std::string("max_retained is spent, so snapshots will lack the oldest records");
  });
}

// A write to a socket costs as much as routing dozens of entries. So a reader that is behind writes
// once for several pages, which also ends the delay sooner.
void Distributor::settle_deferred(const EntryBatch& batch) {
  constexpr std::size_t most_entries = 50'000;
  if (deferring_.empty()) return;
  deferred_entries_ += batch.entries.size();
  if (batch.more && deferred_entries_ < most_entries &&
      *registry_.budget() < settings_.max_buffered / 8) {
    return;
  }
  for (const Sink* const sink : deferring_) {
    if (Subscriber* const subscriber = registry_.find(sink)) {
      subscriber->deferring = false;
      subscriber->sink->edit([](Backlog& /*unchanged*/) {});
    }
  }
  deferring_.clear();
  deferred_entries_ = 0;
}

void Distributor::offer_live(const Feed& feed, const EntryBatch& batch,
                             std::span<const Slice> slices) {
  const std::size_t stream = batch.stream;
  for (Subscriber* const member : feed.members) {
    if (member->catch_ups.contains(stream)) continue;
    if (batch.more && member->sink->defer(slices)) {
      if (!std::exchange(member->deferring, true)) deferring_.push_back(member->sink.get());
      continue;
    }
    if (member->sink->offer(slices)) continue;
    registry_.place(*member, stream,
                    {.mark = slices.front().start(),
                     .deletions_reported_through =
                         registry_.live_state(stream).cursor.deletions_reported_through});
  }
}

void Distributor::serve(Subscriber& subscriber, std::size_t stream, std::span<const Slice> slices) {
  // It no longer takes this page if it has been served, or was shed since the batch began.
  const auto found = subscriber.catch_ups.find(stream);
  if (found == subscriber.catch_ups.end()) return;
  const std::optional<Cursor> next = found->second.after_page;
  if (!next) return;

  const EntryId seen = found->second.cursor.mark.id;
  while (!slices.empty() && slices.front().batch->items.back().id <= seen)
    slices = slices.subspan(1);
  if (slices.size() == 1) {
    Slice unseen = slices.front();
    const auto& items = unseen.batch->items;
    unseen.first = static_cast<std::size_t>(
        std::ranges::upper_bound(items, seen, {}, &EncodedBatch::Item::id) - items.begin());
    SubscriberRegistry::give(subscriber, {&unseen, 1});
  } else {
    SubscriberRegistry::give(subscriber, slices);
  }

  if (next->mark.id >= registry_.live_state(stream).cursor.mark.id) {
    registry_.rejoin(subscriber, stream);
  } else {
    registry_.place(subscriber, stream, *next);
  }
}

void Distributor::deliver(const LocalBatch& local_batch) {
  const char* at = local_batch.records.view().data();
  for (const Context& context : local_batch.contexts) {
    const Packed packed(at);
    at += packed.size();
    const Record record = packed.unpack(fields_);
    retain(record);
    find_feeds(record.topic, no_stream, {}, false);
    add(record, &context);
  }
  const Subscriber* const sender = registry_.router().named(local_batch.sender);
  for (const Feed* const feed : encoder_.feeds()) {
    registry_.reclaim();
    const auto slices = encoder_.build(*feed, no_stream);
    for (Subscriber* const member : feed->members) {
      if (member != sender && !member->sink->offer(slices)) registry_.tell(*member, Gap{});
    }
  }
  encoder_.clear();
}

void Distributor::deliver_snapshot(Subscriber& subscriber, std::int64_t serial) {
  if (!retained_) return;
  Feed& feed = *subscriber.feed;
  const auto& streams = settings_.streams;
  retained_->for_each(feed.feed_key->topics, serial, [&](const Record& record) {
    const auto found = std::ranges::find(streams, record.stream);
    const std::size_t stream =
        found == streams.end() ? no_stream : static_cast<std::size_t>(found - streams.begin());
    if (!is_excluded(*feed.feed_key, record.topic, stream, record.id, true)) {
      encoder_.add(record, std::array{&feed});
    }
  });
  registry_.reclaim();
  if (!feed.picks.empty()) SubscriberRegistry::give(subscriber, encoder_.build(feed, no_stream));
  encoder_.clear();
}

bool Distributor::warm(std::size_t stream, std::span<const Entry> entries) {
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
