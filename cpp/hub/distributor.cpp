#include "hub/distributor.hpp"

#include <algorithm>

#include "record/packed.hpp"
#include "record/quote.hpp"

namespace fanhub {

namespace {

// In nanoseconds, roughly. A page may cost this much in work that serves only one feed or one
// subscriber. After that, those whose choices cause such work are left to catch up by later pages.
constexpr std::size_t max_unshared_work = 10'000'000;
constexpr std::size_t latest_slice_cost = 250;

}  // namespace

Distributor::Distributor(const HubSettings& settings, SubscriberRegistry& registry,
                         BatchEncoder& encoder, Snapshots& snapshots, Log& log)
    : settings_(settings),
      registry_(registry),
      encoder_(encoder),
      snapshots_(snapshots),
      log_(log),
      decoder_(settings.layout) {}

void Distributor::forget(StreamTag stream) {
  fitting_.erase(stream);
  misfits_.erase(stream);
}

void Distributor::begin(StreamTag stream) {
  ++page_;
  latest_work_ = 0;
  by_matches_.clear();
  encoder_.begin(stream);
}

void Distributor::distribute(const Entries& page, std::span<Subscriber* const> catching_up) {
  begin(page.stream);
  for (Subscriber* const each : catching_up) each->feed->catching_up.push_back(each);
  encode(page);
  for (const Feed* const feed : encoder_.feeds()) serve(*feed, page);
  encoder_.end();
  live_prefix_.reset();
  // Those for whom the page has no record move on too.
  for (Subscriber* const each : catching_up) {
    each->feed->catching_up.clear();
    take_step(*each, page.stream, {});
  }
  if (page.live) settle_deferred(page);
}

void Distributor::distribute(const LocalBatch& dispatched) {
  begin(no_stream);
  const char* at = dispatched.records.view().data();
  for (const Context& context : dispatched.contexts) {
    const Packed packed(at);
    at += packed.size();
    const Record record = packed.unpack(fields_);
    if (settings_.retain) snapshots_.retain(record);
    if (const auto* const audiences = audiences_of(record.topic, true)) {
      encoder_.add(record, *audiences, &context);
    }
  }
  const Subscriber* const sender = registry_.router().named(dispatched.sender);
  for (const Feed* const feed : encoder_.feeds()) {
    registry_.reclaim();
    const auto slices = encoder_.slices_for(*feed);
    if (slices.empty()) continue;
    for (Subscriber* const member : feed->members) {
      if (member != sender) registry_.offer_dispatched(*member, slices);
    }
  }
  encoder_.end();
}

void Distributor::encode(const Entries& page) {
  const std::string& stream = registry_.live_state(page.stream).key;
  const bool retaining = page.live && settings_.retain;
  bool fits = false;
  std::int64_t count = page.base;
  const BatchEncoder::Audiences* audiences = nullptr;
  const auto wanted = [&](std::string_view topic) {
    if (!std::exchange(fits, true) && fitting_.insert(page.stream).second)
      misfits_.erase(page.stream);
    audiences = audiences_of(topic, page.live);
    if (audiences == nullptr && page.live) ++counts_.unwatched;
    return audiences != nullptr || retaining;
  };
  const auto add = [&](Record& record) {
    record.count = count;
    if (retaining) snapshots_.retain(record);
    if (audiences != nullptr) encoder_.add(record, *audiences);
  };
  for (const Entry& entry : page.entries) {
    if (count != unknown_count) ++count;
    if (!decoder_.decode(entry, stream, wanted, add)) reject(page, entry);
  }
}

const BatchEncoder::Audiences* Distributor::audiences_of(std::string_view topic, bool live) {
  const Router& router = registry_.router();
  const TopicFeeds* match = router.best_match(topic);
  if (router.has_patterns()) {
    // Topics go to the same feeds if they have the same best match, and the same patterns.
    pattern_matches_.assign(1, match);
    router.find_patterns(topic, pattern_matches_);
    if (pattern_matches_.size() > 1) match = &by_matches_[pattern_matches_];
  }
  if (match == nullptr) return nullptr;
  if (std::exchange(match->page, page_) != page_) {
    router.find_feeds(topic, matches_);
    if (!live) std::erase_if(matches_, [](const Feed* feed) { return feed->catching_up.empty(); });
    encoder_.find_audiences(matches_, match->audiences);
  }
  return match->audiences.empty() ? nullptr : &match->audiences;
}

void Distributor::reject(const Entries& page, const Entry& entry) {
  if (!fitting_.contains(page.stream)) misfits_.try_emplace(page.stream, decoder_.problem());
  // The live reader has counted whatever came after the start.
  if (!page.live && entry.id() > registry_.live_state(page.stream).start) return;
  ++counts_.rejected;
  log_.write(Level::warning, "rejected", [&] {
    return "rejected entry " + entry.id().text() + " of stream " +
           quote(registry_.live_state(page.stream).key) + ": " + decoder_.problem();
  });
}

void Distributor::serve(const Feed& feed, const Entries& page) {
  registry_.reclaim();
  const FeedKey& key = *feed.feed_key;
  const bool always_served = page.live && !key.latest && !key.exclusions && key.where.empty();
  const bool needs_prefix = encoder_.needs_prefix(feed);
  std::span<Slice> slices;
  bool sliced = false;
  // Readies the slices for one subscriber, or returns false if it must wait for a later page.
  const auto prepare = [&](const Subscriber& subscriber) {
    if (!always_served && encoder_.unshared_work() + latest_work_ > max_unshared_work) return false;
    if (!std::exchange(sliced, true)) slices = encoder_.slices_for(feed);
    if (key.latest) latest_work_ += slices.size() * latest_slice_cost;
    if (needs_prefix && !slices.empty()) set_prefix(subscriber, page.stream, slices);
    return true;
  };

  // Live members come first, or one that rejoins here would get the page twice.
  for (Subscriber* const member : page.live ? std::span(feed.members) : std::span<Subscriber*>()) {
    if (member->catch_ups.contains(page.stream)) continue;
    if (!prepare(*member)) {
      registry_.fall_behind(*member, page.stream,
                            {.id = page.entries.front().id().previous(), .count = page.base});
    } else if (!slices.empty() && !offer_live(*member, page, slices)) {
      registry_.fall_behind(*member, page.stream, slices.front().start());
    }
  }
  for (Subscriber* const member : feed.catching_up) {
    if (prepare(*member)) {
      take_step(*member, page.stream, slices);
    } else {
      registry_.hold_still(*member, page.stream);
    }
  }
}

bool Distributor::offer_live(Subscriber& subscriber, const Entries& page,
                             std::span<const Slice> slices) {
  if (!page.more || !subscriber.sink->defer(slices)) return subscriber.sink->offer(slices);
  if (!std::exchange(subscriber.deferring, true)) deferring_.push_back(subscriber.sink.get());
  return true;
}

void Distributor::take_step(Subscriber& subscriber, StreamTag stream, std::span<Slice> slices) {
  // It has no step if it has taken it, or was shed or put off since the page began.
  const auto found = subscriber.catch_ups.find(stream);
  if (found == subscriber.catch_ups.end()) return;
  CatchUp& catch_up = found->second;
  const std::optional<CatchUp::Step> step = catch_up.step;
  if (!step) return;

  if (step->gap) registry_.tell(subscriber, *step->gap);
  // The page may begin before the subscriber's place.
  const auto seen = [&mark = catch_up.cursor.mark](const EncodedBatch::Item& item) {
    return mark.has_passed(item.id);
  };
  const auto unseen = std::ranges::partition_point(
      slices, seen, [](const Slice& slice) { return slice.batch->items[slice.last - 1]; });
  if (unseen != slices.end()) {
    const auto& items = unseen->batch->items;
    const auto skipped = std::ranges::partition_point(items, seen) - items.begin();
    const std::size_t first = unseen->first;
    unseen->first = std::max(first, static_cast<std::size_t>(skipped));
    subscriber.sink->give({unseen, slices.end()});
    unseen->first = first;
  }

  catch_up.scanned += step->entries;
  if (step->next.mark.id >= registry_.live_state(stream).cursor.mark.id) {
    registry_.rejoin(subscriber, stream);
  } else {
    registry_.catch_up_from(subscriber, stream, step->next);
  }
}

void Distributor::set_prefix(const Subscriber& subscriber, StreamTag stream,
                             std::span<Slice> slices) {
  const bool live_elsewhere = subscriber.catch_ups.size() == subscriber.catch_ups.count(stream);
  std::shared_ptr<const ChargedText> own;
  auto& prefix = live_elsewhere && !settings_.narrows_positions() ? live_prefix_ : own;
  if (!prefix) {
    prefix = std::make_shared<ChargedText>(
        registry_.budget(), position_prefix(registry_.position(&subscriber), stream));
  }
  for (Slice& slice : slices) slice.prefix = prefix;
}

// A write to a socket costs as much as routing dozens of entries. So a reader that is behind writes
// once for several pages, which also ends the delay sooner.
void Distributor::settle_deferred(const Entries& page) {
  constexpr std::size_t most_entries = 50'000;
  if (deferring_.empty()) return;
  deferred_entries_ += page.entries.size();
  if (page.more && deferred_entries_ < most_entries &&
      *registry_.budget() < settings_.max_buffered / 8) {
    return;
  }
  for (const Sink* const sink : deferring_) {
    if (Subscriber* const subscriber = registry_.find(sink)) {
      subscriber->deferring = false;
      subscriber->sink->offer({});
    }
  }
  deferring_.clear();
  deferred_entries_ = 0;
}

}  // namespace fanhub
