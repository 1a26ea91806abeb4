#include "hub/live_streams.hpp"

#include <algorithm>

namespace fanhub {

LiveStreams::LiveStreams(const HubSettings& settings) : settings_(settings) {
  for (const std::string& key : settings.streams.listed) add(key);
}

LiveState& LiveStreams::add(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const StreamTag stream = tag_of(key);
  return live_.try_emplace(stream, LiveState{.stream = stream, .key = key}).first->second;
}

void LiveStreams::end(const EndedStream& ended) {
  const std::scoped_lock lock(mutex_);
  const StreamTag stream = tag_of(ended.key);
  live_.erase(stream);
  if (ended_.insert_or_assign(stream, ended).second) endings_.push_back(stream);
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
