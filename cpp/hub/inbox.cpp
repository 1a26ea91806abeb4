#include "hub/inbox.hpp"

#include <utility>

namespace fanhub {

bool Inbox::add(const LocalBatch& local_batch) {
  const Lock held = lock();
  const bool first = local_batches_.empty();
  if (first || local_batches_.back().sender != local_batch.sender) {
    local_batches_.emplace_back().sender = local_batch.sender;
  }
  LocalBatch& last = local_batches_.back();
  last.records.append(local_batch.records.view());
  last.contexts.insert(last.contexts.end(), local_batch.contexts.begin(),
                       local_batch.contexts.end());
  bytes_ += local_batch.records.size();
  return first;
}

std::vector<LocalBatch> Inbox::take() {
  Lock held = lock();
  std::vector<LocalBatch> local_batches = std::exchange(local_batches_, {});
  bytes_ = 0;
  delivering_ = true;
  wake_waiters(std::move(held));
  return local_batches;
}

void Inbox::delivered() {
  const Lock held = lock();
  delivering_ = false;
}

bool Inbox::settled() const {
  const Lock held = lock();
  return local_batches_.empty() && !delivering_;
}

bool Inbox::ready() const {
  constexpr std::size_t limit = std::size_t{1} << 20;
  return bytes_ < limit;
}

}  // namespace fanhub
