#include "bookmark/places.hpp"

#include <algorithm>

namespace fanhub {
namespace {

using NameKind = place_format::Name::Kind;
using Reason = Places::Removal::Reason;

constexpr std::chrono::seconds heartbeat_period(1);

}  // namespace

std::optional<Mark> Places::join(Number number, const std::string& identity,
                                 const std::optional<Mark>& group, const Mark& live, Time now) {
  first_joined_ = first_joined_.value_or(now);
  const bool starting = now - *first_joined_ <= start_window;
  if (!starting) starts_.clear();

  std::optional<Mark> start;
  const auto earlier = starts_.find(identity);
  if (const auto left = left_.find(identity); left != left_.end()) {
    start = succeed_own(number, left->second);
    if (starting) starts_[identity] = start;
  } else if (earlier == starts_.end()) {
    start = succeed_others(number, identity, now);
    if (starting && !start) start = group;
    if (starting && start) starts_[identity] = start;
  } else if (earlier->second) {
    start = succeed_others(number, identity, now);
    keep_earlier(start, earlier->second);
  }

  const Mark mark = start.value_or(live);
  own_.emplace(number, Own{.identity = identity,
                           .name = place_format::reader_name(options_.hub, number, identity),
                           .mark = mark,
                           .start = mark,
                           .joined = now});
  replaced_.erase(own_.at(number).name);
  dirty_.insert(number);
  joined_through_ = std::max(joined_through_, number);
  ++active_;
  if (!live_) live_ = live;
  return start;
}

// Other hubs' places are left out: this hub's earlier readers have been through them.
std::optional<Mark> Places::succeed_own(Number number, const std::set<Number>& left) {
  std::optional<Mark> start;
  Number latest = *left.begin();
  const auto rank = [](const Own& own) {
    return std::tuple(!own.released, own.mark.id, own.mark.records);
  };
  for (const Number each : left) {
    const Own& own = own_.at(each);
    if (!own.released) keep_earlier(start, own.mark);
    if (rank(own) > rank(own_.at(latest))) latest = each;
  }
  replaced_[own_.at(latest).name] = number;
  forget(latest);
  return start;
}

std::optional<Mark> Places::succeed_others(Number number, const std::string& identity, Time now) {
  const auto found = others_.find(identity);
  if (found == others_.end()) return std::nullopt;
  std::optional<Mark> start;
  // A place that seems to be in use counts too, since its reader may have just crashed.
  for (const auto& [name, other] : found->second) {
    if (!is_retired(other, now)) keep_earlier(start, other.mark);
  }
  if (start) successors_[identity].push_back({.number = number, .start = *start, .joined = now});
  return start;
}

void Places::forget(Number number) {
  const auto own = own_.extract(number);
  const auto left = left_.find(own.mapped().identity);
  left->second.erase(number);
  if (left->second.empty()) left_.erase(left);
  dirty_.erase(number);
  sending_.erase(number);
}

void Places::move_hub(const Mark& live) {
  hub_moved_ = hub_moved_ || live_ != live;
  live_ = live;
}

void Places::move(Number number, const Mark& mark) {
  const auto found = own_.find(number);
  if (found == own_.end()) return;
  Own& own = found->second;
  const State before = own.state;
  if (own.state != State::left) own.state = mark == live_ ? State::live : State::at;
  if (own.state != before || (own.state != State::live && own.mark != mark)) dirty_.insert(number);
  own.mark = mark;
  // A stream that has been reset may have earlier ids.
  if (mark.precedes(own.start)) own.start = mark;
}

void Places::leave(Number number, bool released, Time now) {
  const auto found = own_.find(number);
  if (found == own_.end() || found->second.state == State::left) return;
  Own& own = found->second;
  own.state = State::left;
  own.left = now;
  own.released = released;
  left_[own.identity].insert(number);
  dirty_.insert(number);
  --active_;
}

void Places::drop(Number number) {
  if (!own_.contains(number)) return;
  leave(number, /*released=*/true, {});
  replaced_[own_.at(number).name] = 0;
  forget(number);
}

bool Places::empty() const {
  return own_.empty() && !earliest() && replaced_.empty() && unused_.empty() && !heartbeat_sent_;
}

std::optional<Mark> Places::earliest() const {
  std::optional<Mark> earliest;
  for (const auto& [number, own] : own_) keep_earlier(earliest, own.mark);
  for (const auto& [identity, others] : others_) {
    for (const auto& [name, other] : others) keep_earlier(earliest, other.mark);
  }
  return earliest;
}

bool Places::is_retired(const Other& other, Time now) {
  return other.covered && now - *other.covered >= retire_after;
}

std::size_t Places::read(const Fields& fields, Time now) {
  opened_ = opened_.value_or(now);
  const Values values(fields.begin(), fields.end());
  unused_.clear();
  std::size_t unreadable = read_heartbeats(values, now);
  unreadable += read_others(values, now);
  for (const auto& [hub, other_hub] : other_hubs_) {
    if (other_hub.dead && !other_hub.used) unused_.insert(place_format::heartbeat_name(hub));
  }
  check_own(values);
  return unreadable;
}

std::size_t Places::read_heartbeats(const Values& values, Time now) {
  const ByText<OtherHub> before = std::exchange(other_hubs_, {});
  std::size_t unreadable = 0;
  for (const auto& [text, value] : values) {
    const auto name = place_format::parse_name(text);
    if (!name || name->kind != NameKind::heartbeat || name->hub == options_.hub) continue;
    const auto heartbeat = place_format::parse_heartbeat(value, options_.stream);
    if (!heartbeat) {
      ++unreadable;
      continue;
    }
    // The peer's clock counts only at first sight, since it may differ from this one.
    Time seen = std::min(heartbeat->time, now);
    if (const auto known = before.find(name->hub); known != before.end()) {
      seen = known->second.heartbeat.time == heartbeat->time ? known->second.seen : now;
    }
    const bool dead = now - seen >= dead_after || options_.has_ended(heartbeat->process);
    other_hubs_.emplace(name->hub, OtherHub{.heartbeat = *heartbeat, .seen = seen, .dead = dead});
  }
  return unreadable;
}

std::size_t Places::read_others(const Values& values, Time now) {
  others_.clear();
  std::size_t unreadable = 0;
  std::set<std::string, std::less<>> valid_covers;
  for (const auto& [text, value] : values) {
    const auto name = place_format::parse_name(text);
    if (!name) ++unreadable;
    if (!name || name->kind != NameKind::reader || name->hub == options_.hub) continue;
    const auto reader = place_format::parse_reader(value, options_.stream);
    if (!reader) {
      ++unreadable;
      continue;
    }
    Other other{.mark = reader->mark, .seen = std::min(reader->time, now)};
    other.vacant = reader->state == State::left || now - other.seen >= dead_after;
    const auto other_hub = other_hubs_.find(name->hub);
    if (reader->state != State::left && other_hub != other_hubs_.end()) {
      if (reader->state == State::live) other.mark = other_hub->second.heartbeat.mark;
      other.seen = other_hub->second.seen;
      other.vacant = other_hub->second.dead;
      other_hub->second.used = true;
    }
    if (const auto cover = values.find(place_format::cover_name(text)); cover != values.end()) {
      const auto since = place_format::parse_cover(cover->second);
      // A reader that has shown life since then was not dead.
      if (since && other.vacant && other.seen <= *since) {
        other.covered = since;
        valid_covers.emplace(cover->first);
      }
    }
    others_[std::string(name->identity)].emplace(text, other);
  }
  for (const auto& [text, value] : values) {
    const auto name = place_format::parse_name(text);
    if (name && name->kind == NameKind::cover && name->hub != options_.hub &&
        !valid_covers.contains(text)) {
      unused_.emplace(text);
    }
  }
  return unreadable;
}

void Places::check_own(const Values& values) {
  std::vector<Number> taken_over;
  for (const auto& [number, own] : own_) {
    if (dirty_.contains(number)) continue;
    const auto found = values.find(own.name);
    if (found == values.end() && own.state == State::left) {
      taken_over.push_back(number);
    } else if (found == values.end() || found->second != own.sent) {
      dirty_.insert(number);
    }
  }
  for (const Number number : taken_over) forget(number);
}

Places::Fields Places::take_writes(Time now) {
  Fields fields = std::exchange(new_covers_, {});
  sending_ = std::exchange(dirty_, {});
  sent_through_ = joined_through_;
  for (const Number number : sending_) {
    Own& own = own_.at(number);
    const Time time = own.state == State::left ? own.left : now;
    own.sent = place_format::text(
        place_format::Reader{.mark = own.mark, .time = time, .state = own.state}, options_.stream);
    fields.emplace_back(own.name, own.sent);
  }
  const bool due = !heartbeat_sent_ || std::chrono::abs(now - *heartbeat_sent_) >= heartbeat_period;
  if (active_ > 0 && live_ && (due || hub_moved_ || !fields.empty())) {
    const place_format::Heartbeat beat{.mark = *live_, .time = now, .process = options_.process};
    fields.emplace_back(place_format::heartbeat_name(options_.hub),
                        place_format::text(beat, options_.stream));
    heartbeat_sent_ = now;
    hub_moved_ = false;
  }
  return fields;
}

void Places::written(bool succeeded) {
  if (succeeded) {
    stored_through_ = sent_through_;
  } else {
    dirty_.merge(sending_);
    hub_moved_ = true;
  }
  sending_.clear();
}

void Places::rewrite() {
  for (const auto& [number, own] : own_) dirty_.insert(number);
}

std::vector<Places::Removal> Places::takeovers(Time now) {
  std::vector<Removal> removals;
  for (const auto& [name, successor] : replaced_) {
    if (successor <= stored_through_) removals.push_back({.reason = Reason::unused, .name = name});
  }
  for (auto next = successors_.begin(); next != successors_.end();) {
    const auto& [identity, successors] = *next;
    // A place may go only when the successor's own is stored.
    if (successors.back().number > stored_through_) {
      ++next;
      continue;
    }
    ByText<Other>& others = others_[identity];
    std::vector<std::pair<EntryId, const std::string*>> vacant;
    for (const auto& [name, other] : others) {
      if (successors.front().covers(other) && !is_retired(other, now)) {
        vacant.emplace_back(other.mark.id, &name);
      }
    }
    std::ranges::stable_sort(vacant, {}, &decltype(vacant)::value_type::first);
    const std::size_t before = removals.size();
    for (const Successor& successor : successors) {
      if (successor.served || vacant.empty()) continue;
      removals.push_back({.reason = Reason::taken_over,
                          .name = *vacant.back().second,
                          .identity = identity,
                          .successor = successor.number});
      vacant.pop_back();
    }
    if (removals.size() > before) {
      ++next;
    } else {
      cover(others, successors.front(), now);
      next = successors_.erase(next);
    }
  }
  return removals;
}

// The time is stored, or a program whose runs are all short would never retire a place.
void Places::cover(ByText<Other>& others, const Successor& successor, Time now) {
  for (auto& [name, other] : others) {
    if (other.covered || !successor.covers(other)) continue;
    other.covered = now;
    new_covers_.emplace_back(place_format::cover_name(name), place_format::text(now));
  }
}

std::vector<Places::Removal> Places::expired(Time now, bool closing) const {
  // By identity, the earliest start of the readers that have been at work for long enough.
  std::map<std::string_view, std::optional<Mark>> covered_from;
  for (const auto& [number, own] : own_) {
    if (own.state == State::left || number > stored_through_ || now - own.joined < retire_after) {
      continue;
    }
    keep_earlier(covered_from[own.identity], own.start);
  }
  // However long a program was down, its readers get the time to come back.
  const auto grace = std::min<std::chrono::milliseconds>(start_window, options_.abandon_after);
  const bool abandons = (closing && first_joined_) || now - opened_.value_or(now) >= grace;

  std::vector<Removal> removals;
  const auto check_continuity = [&](const std::string& identity, const std::string& name,
                                    const Other& place) {
    const auto from = covered_from.find(identity);
    const bool covered =
        from != covered_from.end() && !place.mark.precedes(from->second.value_or(Mark{}));
    if (is_retired(place, now) || (covered && now - place.seen >= retire_after)) {
      removals.push_back({.reason = Reason::retired, .name = name, .identity = identity});
    } else if (abandons && now - place.seen >= options_.abandon_after) {
      removals.push_back({.reason = Reason::abandoned, .name = name, .identity = identity});
    }
  };
  for (const auto& [identity, others] : others_) {
    for (const auto& [name, other] : others) {
      if (other.vacant) check_continuity(identity, name, other);
    }
  }
  for (const auto& [number, own] : own_) {
    if (own.state != State::left) continue;
    if (own.released && active_ > 0 && now - own.left >= retire_after) {
      removals.push_back({.reason = Reason::unused, .name = own.name, .identity = own.identity});
    } else {
      check_continuity(own.identity, own.name, {.mark = own.mark, .seen = own.left});
    }
  }
  for (const std::string& name : unused_) {
    removals.push_back({.reason = Reason::unused, .name = name});
  }
  if (heartbeat_sent_ && active_ == 0 && dirty_.empty()) {
    removals.push_back(
        {.reason = Reason::unused, .name = place_format::heartbeat_name(options_.hub)});
  }
  return removals;
}

void Places::removed(const Removal& removal, bool existed) {
  replaced_.erase(removal.name);
  unused_.erase(removal.name);
  if (removal.name == place_format::heartbeat_name(options_.hub)) heartbeat_sent_.reset();
  if (const auto others = others_.find(removal.identity); others != others_.end()) {
    others->second.erase(removal.name);
  }
  if (const auto left = left_.find(removal.identity); left != left_.end()) {
    const auto found = std::ranges::find_if(
        left->second, [&](Number number) { return own_.at(number).name == removal.name; });
    if (found != left->second.end()) forget(*found);
  }
  const auto successors = successors_.find(removal.identity);
  if (existed && successors != successors_.end()) {
    const auto found = std::ranges::find(successors->second, removal.successor, &Successor::number);
    if (found != successors->second.end()) found->served = true;
  }
}

}  // namespace fanhub
