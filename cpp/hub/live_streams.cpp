#include "hub/live_streams.hpp"

#include <algorithm>
#include <utility>

#include "record/timestamp.hpp"

namespace fanhub {

namespace {

std::uint64_t now_ms() { return static_cast<std::uint64_t>(now() / millisecond); }

}  // namespace

bool EndedStream::was_missed_by(const Start& since) const {
  if (since.rest && since.rest->basis == Mark::Basis::time) return since.rest->precedes(last);
  // The position may be from a process that found the stream later than this one, or saw its end
  // sooner. Had it been found long before, that process would have known it.
  constexpr std::uint64_t finding_ms = 5000;
  const std::uint64_t taken_ms = since.marks.taken_ms;
  return taken_ms > 0 && ended_ms > taken_ms && found_ms + finding_ms > taken_ms &&
         !was_read_by(Mark::origin());
}

Position LiveStreams::new_position() const {
  Position position;
  if (settings_.streams.prefix) position.taken_ms = now_ms();
  return position;
}

LiveStreams::LiveStreams(const HubSettings& settings) : settings_(settings) {
  for (const std::string& key : settings.streams.listed) add(key);
}

LiveState& LiveStreams::add(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const StreamTag stream = tag_of(key);
  return live_.try_emplace(stream, LiveState{.stream = stream, .key = key, .found_ms = now_ms()})
      .first->second;
}

void LiveStreams::end(EndedStream ended) {
  const std::scoped_lock lock(mutex_);
  const StreamTag stream = tag_of(ended.key);
  if (const auto live = live_.extract(stream)) {
    ended.found_ms = live.mapped().found_ms;
    ended.ended_ms = now_ms();
  }
  if (ended_.insert_or_assign(stream, std::move(ended)).second) endings_.push_back(stream);
  if (endings_.size() <= max_streams) return;
  ended_.erase(endings_.front());
  endings_.pop_front();
}

const LiveState* LiveStreams::find(StreamTag stream) const {
  const auto found = live_.find(stream);
  return found == live_.end() ? nullptr : &found->second;
}

const EndedStream* LiveStreams::find_ended(StreamTag stream) const {
  const auto found = ended_.find(stream);
  return found == ended_.end() ? nullptr : &found->second;
}

std::optional<std::string> LiveStreams::key_of(StreamTag stream) const {
  const std::scoped_lock lock(mutex_);
  if (const LiveState* const live = find(stream)) return live->key;
  if (const EndedStream* const ended = find_ended(stream)) return ended->key;
  return std::nullopt;
}

std::vector<StreamTag> LiveStreams::named_for(const Selector& topics) const {
  std::vector<StreamTag> named;
  if (settings_.narrows_positions() && topics.is_exact()) {
    for (const std::string& topic : topics.exact()) {
      if (const LiveState* const live = find(tag_of(topic))) named.push_back(live->stream);
    }
    std::ranges::sort(named);
    return named;
  }
  for (const auto& [stream, live] : live_) {
    if (!settings_.narrows_positions() || topics.matches(live.key)) named.push_back(stream);
  }
  return named;
}

}  // namespace fanhub
