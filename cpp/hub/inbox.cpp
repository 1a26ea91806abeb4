#include "hub/inbox.hpp"

#include <utility>

namespace fanhub {

bool Inbox::add(const Parcel& parcel) {
  const Lock held = lock();
  const bool first = parcels_.empty();
  if (first || parcels_.back().sender != parcel.sender) {
    parcels_.emplace_back().sender = parcel.sender;
  }
  Parcel& last = parcels_.back();
  last.records.append(parcel.records.view());
  last.contexts.insert(last.contexts.end(), parcel.contexts.begin(), parcel.contexts.end());
  bytes_ += parcel.records.size();
  return first;
}

std::vector<Parcel> Inbox::take() {
  Lock held = lock();
  std::vector<Parcel> parcels = std::exchange(parcels_, {});
  bytes_ = 0;
  delivering_ = true;
  announce(std::move(held));
  return parcels;
}

void Inbox::delivered() {
  const Lock held = lock();
  delivering_ = false;
}

bool Inbox::settled() const {
  const Lock held = lock();
  return parcels_.empty() && !delivering_;
}

bool Inbox::ready() const {
  constexpr std::size_t limit = std::size_t{1} << 20;
  return bytes_ < limit;
}

}  // namespace fanhub
