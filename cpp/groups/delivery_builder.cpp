#include "groups/delivery_builder.hpp"

#include <algorithm>
#include <ranges>

namespace fanhub {
namespace {

Attempts attempts_of(EntryId id, DeliveryBuilder::Counts counts) {
  const auto found = std::ranges::lower_bound(counts, id, {}, &stream::GroupCommands::Pending::id);
  return {found != counts.end() && found->id == id ? found->deliveries : 1};
}

}  // namespace

void DeliveryBuilder::add(std::span<const Entry> entries, Counts counts, AckTracker& tracker,
                          std::deque<Poison>& poison) {
  const auto gathered_before = std::ssize(gathered_);
  const auto poison_before = std::ssize(poison);
  keys_.clear();
  records_ = 0;
  key_texts_.clear();
  // Newest first, so that an entry that is superseded is known to be before it is copied.
  std::vector<std::pair<EntryId, bool>> fates;
  fates.reserve(entries.size());
  for (const Entry& entry : std::views::reverse(entries)) {
    const EntryId id = entry.id();
    if (tracker.holds(id)) continue;
    fates.emplace_back(id, add(entry, id, attempts_of(id, counts), tracker, poison));
  }
  for (const auto& [id, superseded] : std::views::reverse(fates)) tracker.enter(id, superseded);
  std::reverse(gathered_.begin() + gathered_before, gathered_.end());
  std::reverse(poison.begin() + poison_before, poison.end());
  if (!fates.empty()) records_per_entry_ = std::max<std::size_t>(records_ / fates.size(), 1);
  if (options_.is_pipe() && gathered_before > 0) drop_superseded(gathered_before);
}

// A pipe claims all of its pending entries before it queues any, which can take many pages.
void DeliveryBuilder::drop_superseded(std::ptrdiff_t older) {
  for (auto each = gathered_.begin() + indexed_; each != gathered_.begin() + older; ++each) {
    by_key_[each->first] = each - gathered_.begin();
  }
  indexed_ = older;
  const auto replaces_older = [this](auto& newer) {
    const auto found = by_key_.find(newer.first);
    if (found == by_key_.end()) return false;
    std::exchange((gathered_.begin() + found->second)->second, std::move(newer.second))->done();
    return true;
  };
  gathered_.erase(std::remove_if(gathered_.begin() + older, gathered_.end(), replaces_older),
                  gathered_.end());
}

bool DeliveryBuilder::add(const Entry& entry, EntryId id, Attempts attempts, AckTracker& tracker,
                          std::deque<Poison>& poison) {
  const bool spent = attempts.spent(options_.max_attempts);
  const std::size_t before = gathered_.size();
  std::shared_ptr<AckTracker::Siblings> siblings;
  const bool fits = reader_.read(entry, id, [&](const Record& record, std::string_view key) {
    ++records_;
    if (spent || (options_.is_pipe() && keys_.contains(key))) return;
    if (options_.is_pipe()) keys_.insert(key_texts_.keep(key));
    gathered_.emplace_back(key, tracker.issue(record, siblings, attempts, suspicion(attempts)));
  });
  if (fits && !spent) return gathered_.size() == before;

  Poison bad{
      .id = id,
      .reason = fits ? "its process ended or hung while handling it alone" : reader_.problem(),
      .json = {}};
  // The records that do fit are handled first.
  if (siblings) {
    siblings->poison = std::move(bad);
  } else {
    poison.push_back(std::move(bad));
  }
  return false;
}

AckTracker::Suspicion DeliveryBuilder::suspicion(Attempts attempts) const {
  using enum queue::Delivery::Suspicion;
  if (!attempts.suspect(options_.max_attempts)) return none;
  // A pipe may hold a hundred times as many entries as a worker.
  return options_.is_pipe() && !attempts.died_on_trial() ? among_few : alone;
}

void DeliveryBuilder::hand_over() {
  if (!gathered_.empty()) options_.queue->put_all(gathered_);
  clear();
}

void DeliveryBuilder::clear() {
  gathered_.clear();
  by_key_ = {};
  indexed_ = 0;
}

}  // namespace fanhub
