#include "runtime/intake.hpp"

#include <algorithm>
#include <ranges>

namespace fanhub {
namespace {

Attempts attempts_of(EntryId id, Intake::Counts counts) {
  const auto found = std::ranges::lower_bound(counts, id, {}, &stream::Membership::Pending::id);
  return {found != counts.end() && found->id == id ? found->deliveries : 1};
}

}  // namespace

void Intake::add(std::span<const Entry> entries, Counts counts, Ledger& ledger,
                 std::deque<Poison>& poison) {
  const auto gathered_before = std::ssize(gathered_);
  const auto poison_before = std::ssize(poison);
  keys_.clear();
  key_texts_.clear();
  // Newest first, so that an entry that is superseded is known to be before it is copied.
  std::vector<std::pair<EntryId, bool>> fates;
  fates.reserve(entries.size());
  for (const Entry& entry : std::views::reverse(entries)) {
    const EntryId id = entry.id();
    if (ledger.holds(id)) continue;
    fates.emplace_back(id, add(entry, id, attempts_of(id, counts), ledger, poison));
  }
  for (const auto& [id, superseded] : std::views::reverse(fates)) ledger.enter(id, superseded);
  std::reverse(gathered_.begin() + gathered_before, gathered_.end());
  std::reverse(poison.begin() + poison_before, poison.end());
}

bool Intake::add(const Entry& entry, EntryId id, Attempts attempts, Ledger& ledger,
                 std::deque<Poison>& poison) {
  if (!reader_.read(entry, id)) {
    poison.push_back({.id = id, .reason = reader_.problem(), .json = {}});
    return false;
  }
  if (attempts.spent(work_.max_attempts)) {
    poison.push_back(
        {.id = id, .reason = "its process ended or hung while handling it alone", .json = {}});
    return false;
  }
  if (work_.is_pipe()) {
    if (keys_.contains(reader_.key())) return true;
    keys_.insert(key_texts_.keep(reader_.key()));
  }
  gathered_.emplace_back(reader_.key(),
                         ledger.issue(reader_.record(), attempts, suspicion(attempts)));
  return false;
}

Ledger::Suspicion Intake::suspicion(Attempts attempts) const {
  using enum queue::Delivery::Suspicion;
  if (!attempts.suspect(work_.max_attempts)) return none;
  // A pipe may hold a hundred times as many entries as a worker.
  return work_.is_pipe() && !attempts.died_on_trial() ? among_few : alone;
}

void Intake::hand_over() {
  if (!gathered_.empty()) work_.queue->put_all(gathered_);
  gathered_.clear();
}

}  // namespace fanhub
