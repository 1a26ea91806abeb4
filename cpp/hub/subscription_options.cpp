#include "hub/subscription_options.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "position/since.hpp"
#include "record/numbers.hpp"

namespace fanhub {

namespace {

void require(bool condition, const char* otherwise) {
  if (!condition) throw Error(Fault::invalid_value, otherwise);
}

}  // namespace

bool SubscriptionOptions::set(std::string_view name, const Value& value) {
  const auto* const text = std::get_if<std::string>(&value);
  const auto* const on = std::get_if<bool>(&value);
  if (name == "since") {
    require(text != nullptr, "since must be a string or an integer");
    since = *text;
  } else if (name == "snapshot") {
    require(on != nullptr, "snapshot must be true or false");
    snapshot = *on;
  } else if (name == "time") {
    require(on != nullptr, "time must be true or false");
    time = *on;
  } else if (name == "latest") {
    require(text != nullptr || on != nullptr, "latest must be true, false or a field's name");
    latest = text != nullptr ? *text : "";
    if (on != nullptr && !*on) latest.reset();
  } else if (name == "where") {
    require(text != nullptr, "where must be an object of conditions");
    where = Filter::parse(*text);
  } else if (name == "throttle") {
    const auto* const seconds = std::get_if<double>(&value);
    require(seconds != nullptr && *seconds >= 0 && *seconds <= 3600,
            "throttle must be a number of seconds, from 0 to 3600");
    throttle = std::chrono::round<Clock::duration>(std::chrono::duration<double>(*seconds));
  } else {
    return false;
  }
  return true;
}

bool SubscriptionOptions::set_from_query(std::string_view name, const std::string& text) {
  if (name == "where") return text.empty() || set(name, text);
  if (name == "throttle") {
    const auto seconds = parse_real(text);
    return set(name, seconds ? Value(*seconds) : Value());
  }
  const bool on = text.empty() || text == "1" || same_letters(text, "true");
  const bool is_switch = name != "since" && (on || text == "0" || same_letters(text, "false"));
  // Pages put the clock into a parameter of this name, to get past caches.
  if (name == "time" && !is_switch) return false;
  return set(name, is_switch ? Value(on) : Value(text));
}

SubscriptionSpec SubscriptionOptions::resolve(const HubSettings& hub) const {
  SubscriptionSpec spec;
  spec.feed_key.latest = latest;
  spec.feed_key.where = where;
  spec.snapshot = snapshot;
  spec.throttle = throttle;
  if (!since.empty()) {
    spec.since = parse_since(since, hub.streams);
    spec.since_text = since;
  }
  require(!snapshot || hub.retain, "a snapshot needs a hub made with retain");
  require(!snapshot || since.empty(), "a snapshot starts from now, so it cannot go with since");
  return spec;
}

}  // namespace fanhub
