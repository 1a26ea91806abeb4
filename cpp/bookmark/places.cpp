// The side of Places that the hub's readers see. places_hash.cpp has the other.
#include "bookmark/places.hpp"

#include <algorithm>

namespace fanhub {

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
                           .start = mark.id,
                           .joined = now});
  dirty_.insert(number);
  joined_through_ = number;
  ++active_;
  if (!live_) live_ = live;
  return start;
}

// Other hubs' places are left out: this hub's earlier readers have been through them.
std::optional<Mark> Places::succeed_own(Number number, const std::set<Number>& left) {
  std::optional<Mark> start;
  Number latest = *left.begin();
  const auto rank = [](const Own& own) { return std::pair(!own.released, own.mark.id); };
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
  if (start) successors_[identity].push_back({.number = number, .start = start->id, .joined = now});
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
  own.start = std::min(own.start, mark.id);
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

}  // namespace fanhub
