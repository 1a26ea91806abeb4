#include "web/selection.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::web {
namespace {

std::size_t size_of(const Selector& topics) {
  return topics.exact().size() + topics.prefixes().size();
}

}  // namespace

Selection::Added Selection::add(const std::vector<Key>& keys, const Options& options) {
  Subscription subscription = options.resolve(hub_.settings());
  Added added;
  std::vector<Key> taken;
  for (const Key& key : keys) {
    if (added.problems.emplace_back(problem_of(key, options)).empty()) taken.push_back(key);
  }
  if (taken.empty()) return added;

  Interest& interest = subscription.interest;
  interest.topics = select(taken) & allowed_;
  interest.format = format_;
  std::vector<Lane*> overlapping;
  for (const auto& lane : lanes_.all()) {
    if (!(interest.topics & lane->interest().topics).empty()) overlapping.push_back(lane.get());
  }
  if (!overlapping.empty()) interest.claimed = claims_on(interest.topics);
  added.lane = &lanes_.add(std::move(subscription));

  Position start = hub_.position(*added.lane);
  auto origin = std::make_shared<Claim>();
  origin->snapshot = options.snapshot;
  for (const Mark& mark : start) origin->from.push_back(mark.id);
  for (const Key& key : taken) note(key, origin);

  // Some of its records come through other lanes, which may be behind.
  for (Lane* const lane : overlapping) {
    const Position other = lanes_.position(*lane);
    for (std::size_t i = 0; i < start.size(); ++i) {
      if (other[i].id < start[i].id) start[i] = other[i];
    }
  }
  added.position = lanes_.text_of(start);
  return added;
}

std::string Selection::problem_of(const Key& key, const Options& options) const {
  if (!key.overlaps(allowed_)) {
    return key.is_prefix ? "this client may read no topic with that prefix"
                         : "this client may not read that topic";
  }
  const bool conflict = std::ranges::any_of(lanes_.all(), [&](const auto& lane) {
    return lane->interest().latest != options.latest && key.overlaps(lane->interest().topics);
  });
  return conflict ? "it overlaps a subscription with another value of latest" : "";
}

std::vector<Claim> Selection::claims_on(const Selector& topics) const {
  std::map<Origin, std::vector<Key>> by_origin;
  for (const auto& [key, origin] : keys_) by_origin[origin].push_back(key);
  std::vector<Claim> claims;
  for (const auto& [origin, keys] : by_origin) {
    Claim claim = *origin;
    claim.topics = select(keys) & topics;
    if (!claim.topics.empty()) claims.push_back(std::move(claim));
  }
  return claims;
}

void Selection::note(const Key& key, const Origin& origin) {
  Origin& known = keys_.try_emplace(key, origin).first->second;
  if (known == origin) return;
  auto both = std::make_shared<Claim>(*known);
  both->snapshot = both->snapshot || origin->snapshot;
  for (std::size_t i = 0; i < both->from.size(); ++i) {
    both->from[i] = std::min(both->from[i], origin->from[i]);
  }
  if (*both != *known) known = std::move(both);
}

void Selection::remove(const std::vector<Key>& keys) {
  std::size_t removed = 0;
  for (const Key& key : keys) removed += keys_.erase(key);
  if (removed == 0) return;
  std::vector<Key> kept;
  kept.reserve(keys_.size());
  for (const auto& [key, origin] : keys_) kept.push_back(key);
  lanes_.keep_only(select(kept));
}

std::size_t Selection::size_with(std::vector<Key> keys) const {
  std::erase_if(keys, [this](const Key& key) { return keys_.contains(key); });
  std::ranges::sort(keys);
  return keys_.size() + keys.size() - std::ranges::unique(keys).size();
}

bool Selection::crowded(std::size_t max_topics) const {
  std::size_t size = 0;
  for (const auto& lane : lanes_.all()) {
    size += 2 + size_of(lane->interest().topics);
    for (const Claim& claim : lane->interest().claimed) size += 1 + size_of(claim.topics);
  }
  // Enough for each topic to resume from a place of its own, beside a prefix over all of them.
  return size > (8 * max_topics) + (4 * size_of(allowed_));
}

std::vector<Key> Selection::note_gap(Lane& lane, const Gap& gap) {
  Position sent = lanes_.position(lane);
  // Deletions may lie ahead, among records that are still to come.
  if (gap.stream != no_stream && gap.cause != Gap::Cause::deleted) {
    sent[gap.stream].id = std::max(sent[gap.stream].id, gap.until);
  }
  std::vector<Key> keys;
  for (auto& [key, origin] : keys_) {
    if (!key.overlaps(lane.interest().topics)) continue;
    keys.push_back(key);
    auto later = std::make_shared<Claim>(*origin);
    later->snapshot = false;
    for (std::size_t i = 0; i < sent.size(); ++i) {
      later->from[i] = std::max(later->from[i], sent[i].id);
    }
    origin = std::move(later);
  }
  return keys;
}

}  // namespace fanhub::web
