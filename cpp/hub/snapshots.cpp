#include "hub/snapshots.hpp"

#include <algorithm>
#include <array>

#include "record/key.hpp"

namespace fanhub {

Snapshots::Snapshots(const HubSettings& settings, SubscriberRegistry& registry,
                     BatchEncoder& encoder, Log& log)
    : registry_(registry),
      encoder_(encoder),
      log_(log),
      decoder_(settings.layout),
      key_field_(settings.retain.value_or("")),
      retained_(settings.max_retained) {}

std::string_view Snapshots::key_of(const Record& record) {
  key_.clear();
  if (!write_key(key_, record, key_field_)) {
    log_.write(Level::warning, "retain",
               [&] { return describe_missing_key(record, "retain", key_field_); });
  }
  return key_.view();
}

void Snapshots::retain(const Record& record) {
  const std::size_t evicted = retained_.keep(key_of(record), record);
  evicted_ += static_cast<std::int64_t>(evicted);
  if (evicted > 0) warn_of_full_cache();
}

bool Snapshots::warm(std::string_view stream, std::span<const Entry> entries) {
  bool room = true;
  for (auto entry = entries.begin(); room && entry != entries.end(); ++entry) {
    const auto keep = [&](const Record& record) {
      room = retained_.keep_older(key_of(record), record);
    };
    decoder_.decode(*entry, stream, keep, Decoder::Order::last_to_first);
  }
  if (!room) warn_of_full_cache();
  return room;
}

void Snapshots::end_warming() {
  if (--warming_ == 0) registry_.demand();
}

void Snapshots::warn_of_full_cache() {
  log_.write(Level::warning, "evicted", [] {
    return std::string("max_retained is spent, so snapshots will lack the oldest records");
  });
}

void Snapshots::begin(Subscriber& subscriber) {
  subscriber.snapshot = std::make_unique<SnapshotProgress>();
  subscriber.snapshot->cursor = retained_.begin_snapshot();
  subscriber.snapshot->waits_for_drain = subscriber.remote;
  registry_.reclaim();
  if (warming_ > 0 || give_some(subscriber)) {
    registry_.hold_for_snapshot(subscriber);
  } else {
    subscriber.snapshot->finish();
  }
}

void Snapshots::step() {
  registry_.reclaim();
  Subscriber* const subscriber = registry_.take_snapshot_turn();
  if (subscriber == nullptr) return;
  if (give_some(*subscriber)) {
    registry_.await_snapshot_turn(*subscriber);
  } else {
    registry_.finish_snapshot(*subscriber);
  }
}

bool Snapshots::give_some(Subscriber& subscriber) {
  const FeedKey& key = *subscriber.feed->feed_key;
  const auto is_excluded = [&](const Record& record) {
    const StreamTag stream = record.id ? tag_of(record.stream) : no_stream;
    return key.exclusions->contain(record.topic, stream, record.record_id(), true);
  };
  encoder_.begin(no_stream, /*snapshot=*/true);
  std::array feeds{subscriber.feed};
  BatchEncoder::Audiences audiences;
  const bool more =
      retained_.read(key.topics, subscriber.snapshot->cursor, [&](const Record& record) {
        if (key.exclusions != nullptr && is_excluded(record)) return;
        if (audiences.empty()) encoder_.find_audiences(feeds, audiences);
        encoder_.add(record, audiences);
      });
  if (!audiences.empty()) subscriber.sink->give(encoder_.slices_for(*subscriber.feed));
  encoder_.end();
  return more;
}

void Snapshots::add_stats(Stats& stats) const {
  stats["retained"] = static_cast<std::int64_t>(retained_.size());
  stats["warming"] = warming_ > 0;
  stats["evicted"] = evicted_;
}

}  // namespace fanhub
