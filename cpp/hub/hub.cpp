#include "hub/hub.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "record/quote.hpp"

namespace fanhub {

Hub::Hub(HubSettings settings, Log& log, std::function<void()> on_demand)
    : settings_(std::move(settings)),
      registry_(settings_, log, std::move(on_demand)),
      encoder_(registry_.streams(), registry_.budget(), log),
      snapshots_(settings_, registry_, encoder_, log),
      distributor_(settings_, registry_, encoder_, snapshots_, log),
      scanner_(settings_, registry_, placement_, distributor_, log) {}

void Hub::require_no_page() const {
  if (!encoder_.feeds().empty())
    throw std::logic_error("a sink changed the hub in the middle of a page");
}

void Hub::subscribe(std::shared_ptr<Sink> sink, SubscriptionSpec spec) {
  require_no_page();
  const bool snapshot = spec.snapshot;
  const Start since = std::exchange(spec.since, {});
  Subscriber& subscriber = registry_.add(std::move(sink), std::move(spec));
  placement_.place(subscriber, since);
  if (snapshot) snapshots_.begin(subscriber);
}

bool Hub::awaits_snapshot(const Sink& sink) {
  const Subscriber* const found = registry_.find(&sink);
  return found != nullptr && found->awaits_snapshot();
}

void Hub::after_snapshot(const Sink& sink, const Promise& promise) {
  const Subscriber* const found = registry_.find(&sink);
  if (found != nullptr && found->awaits_snapshot() && !found->snapshot->waits_for_drain) {
    found->snapshot->given = promise;
  } else {
    promise->succeed();
  }
}

void Hub::change_feed(const Sink& sink, FeedKey feed_key) {
  Subscriber* const found = registry_.find(&sink);
  if (found == nullptr) return;
  require_no_page();
  registry_.change_feed(*found, std::move(feed_key));
}

void Hub::unsubscribe(const Sink& sink) {
  Subscriber* const found = registry_.find(&sink);
  if (found == nullptr) return;
  require_no_page();
  registry_.remove(*found, EndReason::unsubscribed);
}

bool Hub::unsubscribe(std::string_view name) {
  Subscriber* const found = registry_.router().named(name);
  if (found != nullptr) registry_.remove(*found, EndReason::unsubscribed);
  return found != nullptr;
}

void Hub::resume(const Sink& sink) {
  if (Subscriber* const found = registry_.find(&sink)) registry_.resume(*found);
}

void Hub::close() {
  for (Subscriber* const subscriber : registry_.all()) {
    registry_.remove(*subscriber, EndReason::hub_closed);
  }
}

bool Hub::has_found(std::uint64_t search) const {
  return placement_.searched() >= search &&
         std::ranges::none_of(streams().all(), [](const auto& each) { return each.second.is_new; });
}

Position Hub::own_marks(const Sink& sink) {
  const Subscriber* const found = registry_.find(&sink);
  return found == nullptr ? Position() : registry_.own_marks(*found);
}

std::size_t Hub::streams_named(const Sink& sink) {
  const Subscriber* const found = registry_.find(&sink);
  return found == nullptr ? 0 : streams().count_named_for(*found->feed);
}

std::optional<std::string> Hub::misfit() const {
  if (distributor_.misfits().empty()) return std::nullopt;
  const auto& [stream, why] = *distributor_.misfits().begin();
  return "no entry of stream " + quote(streams().at(stream).key) +
         " fits the hub's options. The first: " + why;
}

Stats Hub::stats() {
  const SubscriberRegistry::Counts counts = registry_.counts();
  const auto number = [](std::size_t size) { return static_cast<std::int64_t>(size); };
  Stats stats{
      {"streams", number(streams().all().size())},
      {"entries", scanner_.entries()},
      {"unwatched", distributor_.counts().unwatched},
      {"rejected", distributor_.counts().rejected},
      {"topics", number(registry_.router().topic_count())},
      {"subscribers", counts.subscribers},
      {"sockets", counts.sockets},
      {"catching_up", counts.catching_up},
      {"gaps", counts.gaps},
      {"lag_ms", scanner_.lag_ms()},
      {"buffered_bytes", number(*registry_.budget())},
  };
  snapshots_.add_stats(stats);
  return stats;
}

}  // namespace fanhub
