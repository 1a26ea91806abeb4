#include "hub/hub.hpp"

#include <utility>

#include "record/json_writer.hpp"

namespace fanhub {

Hub::Hub(HubSettings settings, Log& log, std::function<void()> on_demand)
    : settings_(std::move(settings)),
      roster_(settings_, log, std::move(on_demand)),
      courier_(settings_, roster_, log),
      scanner_(settings_, roster_, courier_, log) {}

void Hub::subscribe(std::shared_ptr<Sink> sink, Subscription subscription) {
  const bool snapshot = subscription.snapshot;
  const bool interrupted = subscription.interrupted;
  Subscriber& subscriber = roster_.add(std::move(sink), std::move(subscription));
  if (interrupted) roster_.tell(subscriber, {.cause = Gap::Cause::unsure});
  if (!snapshot) return;
  if (warming_) {
    roster_.hold(subscriber, courier_.retained_serial());
  } else {
    courier_.deliver_snapshot(subscriber, courier_.retained_serial());
  }
}

void Hub::end_warming() {
  warming_ = false;
  for (Subscriber* const subscriber : roster_.all()) {
    if (const auto serial = subscriber->awaits_snapshot) {
      courier_.deliver_snapshot(*subscriber, *serial);
      roster_.release(*subscriber);
    }
  }
}

bool Hub::awaits_snapshot(const Sink& sink) {
  const Subscriber* const found = warming_ ? roster_.find(&sink) : nullptr;
  return found != nullptr && found->awaits_snapshot;
}

void Hub::retune(const Sink& sink, Interest interest) {
  if (Subscriber* const found = roster_.find(&sink)) roster_.retune(*found, std::move(interest));
}

void Hub::unsubscribe(const Sink& sink) {
  if (Subscriber* const found = roster_.find(&sink)) roster_.remove(*found, Ending::unsubscribed);
}

bool Hub::unsubscribe(std::string_view name) {
  Subscriber* const found = roster_.router().named(name);
  if (found != nullptr) roster_.remove(*found, Ending::unsubscribed);
  return found != nullptr;
}

void Hub::resume(const Sink& sink) {
  if (Subscriber* const found = roster_.find(&sink)) roster_.resume(*found);
}

void Hub::close() {
  for (Subscriber* const subscriber : roster_.all()) {
    roster_.remove(*subscriber, Ending::hub_closed);
  }
}

std::int64_t Hub::entries() {
  std::int64_t entries = 0;
  for (std::size_t i = 0; i < settings_.streams.size(); ++i) entries += roster_.track(i).entries;
  return entries;
}

std::optional<std::string> Hub::misfit() const {
  for (std::size_t i = 0; i < settings_.streams.size(); ++i) {
    if (const auto& why = courier_.misfit(i)) {
      return "no entry of stream " + quote(settings_.streams[i]) +
             " fits the hub's options. The first: " + *why;
    }
  }
  return std::nullopt;
}

Figures Hub::stats() {
  const Roster::Census census = roster_.census();
  const auto figure = [](std::size_t size) { return static_cast<std::int64_t>(size); };
  return {
      {"entries", entries()},
      {"unwatched", courier_.counts().unwatched},
      {"rejected", courier_.counts().rejected},
      {"topics", figure(roster_.router().topic_count())},
      {"subscribers", census.subscribers},
      {"sockets", census.sockets},
      {"catching_up", census.catching_up},
      {"gaps", census.gaps},
      {"lag_ms", scanner_.lag_ms()},
      {"buffered_bytes", figure(*roster_.budget())},
      {"retained", figure(courier_.retained())},
      {"warming", warming_},
      {"evicted", courier_.counts().evicted},
  };
}

}  // namespace fanhub
