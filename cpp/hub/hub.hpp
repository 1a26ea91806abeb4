#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "hub/distributor.hpp"
#include "hub/scanner.hpp"
#include "hub/settings.hpp"
#include "hub/subscriber_registry.hpp"
#include "sync/future.hpp"

namespace fanhub {

/// Topics, subscribers, positions and gaps, with no I/O. Pages go in through the scanner, and
/// records come out through sinks. It belongs to one thread, except where noted.
class Hub {
 public:
  /// `on_demand` is called when `scanner().next_request()` or `snapshots().due()` may have
  /// something new.
  Hub(HubSettings settings, Log& log, std::function<void()> on_demand);

  /// Thread-safe.
  [[nodiscard]] std::size_t count_subscribers(std::string_view topic,
                                              std::string_view sender) const {
    return registry_.router().count_subscribers(topic, sender);
  }

  /// Replaces any subscription with the same name.
  void subscribe(std::shared_ptr<Sink> sink, SubscriptionSpec spec);
  /// These four ignore what is not subscribed. A new feed key applies from where the sink stands.
  void change_feed(const Sink& sink, FeedKey feed_key);
  void unsubscribe(const Sink& sink);
  bool unsubscribe(std::string_view name);
  void resume(const Sink& sink);
  /// Ends every subscription.
  void close();

  void dispatch(const LocalBatch& local_batch) { distributor_.distribute(local_batch); }
  /// Whether some of the sink's snapshot is still to be given to it.
  [[nodiscard]] bool awaits_snapshot(const Sink& sink);
  /// Answers as `SnapshotProgress::given` says.
  void after_snapshot(const Sink& sink, const Promise& promise);

  Snapshots& snapshots() { return snapshots_; }
  /// For a hub with a prefix. `has_found` says when a search has ended that began after this, and
  /// the live reader has reached the end of each stream that it found.
  std::uint64_t ask_for_search() { return placement_.ask_for_search(); }
  [[nodiscard]] bool has_found(std::uint64_t search) const;
  Scanner& scanner() { return scanner_; }

  /// How far the live reader has scanned.
  [[nodiscard]] Position position() const { return registry_.position(nullptr); }
  /// How far the hub has scanned for this sink. Its backlog is not accounted for.
  [[nodiscard]] Position position(const Sink& sink) {
    return registry_.position(registry_.find(&sink));
  }
  /// As in SubscriberRegistry. Two sinks with equal ones are level with each other.
  [[nodiscard]] Position own_marks(const Sink& sink);
  /// How many of the streams its position has marks for.
  [[nodiscard]] std::size_t streams_named(const Sink& sink);
  [[nodiscard]] const LiveStreams& streams() const { return registry_.streams(); }
  [[nodiscard]] EntryId live_id(StreamTag stream) const {
    return streams().at(stream).cursor.mark.id;
  }
  /// Whether every entry of the stream so far has been rejected, so the options may be wrong.
  [[nodiscard]] bool nothing_fits(StreamTag stream) const {
    return distributor_.misfits().contains(stream);
  }
  /// Says so for the first such stream.
  [[nodiscard]] std::optional<std::string> misfit() const;
  [[nodiscard]] bool has_subscribers() const { return !registry_.empty(); }
  [[nodiscard]] const HubSettings& settings() const { return settings_; }
  [[nodiscard]] Stats stats();

 private:
  /// The feeds must stay as they are while a page is being distributed.
  void require_no_page() const;

  HubSettings settings_;
  SubscriberRegistry registry_;
  Placement placement_{settings_, registry_};
  BatchEncoder encoder_;
  Snapshots snapshots_;
  Distributor distributor_;
  Scanner scanner_;
};

}  // namespace fanhub
