#include "queue/trial.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>

namespace fanhub::queue {
namespace {

using Suspicion = Delivery::Suspicion;

constexpr std::size_t most_together = 64;

Suspicion suspicion_of(const ItemPtr& item) {
  const Delivery* const delivery = delivery_in(item->value);
  return delivery == nullptr ? Suspicion::none : delivery->suspicion;
}

bool is_suspect(const ItemPtr& item) { return suspicion_of(item) != Suspicion::none; }

}  // namespace

void Trial::set_apart(Lot& lot, std::vector<ItemPtr>& rest) {
  const auto first = std::ranges::find_if(lot.items, is_suspect);
  if (first == lot.items.end()) return;
  const Suspicion suspicion = suspicion_of(*first);
  const std::size_t most = suspicion == Suspicion::alone ? 1 : most_together;
  for (ItemPtr& item : std::exchange(lot.items, {})) {
    const bool tried = lot.items.size() < most && suspicion_of(item) == suspicion;
    (tried ? lot.items : rest).push_back(std::move(item));
  }
}

void Trial::begin(Lot lot) {
  const Delivery::Hold hold = std::make_shared<bool>();
  hold_ = hold;
  for (const ItemPtr& item : lot.items) {
    if (is_suspect(item)) delivery_in(item->value)->begin_trial(lot.items.size() == 1, hold);
  }
  lot.on_trial = true;
  lot_ = std::move(lot);
}

std::optional<Lot> Trial::take() { return std::exchange(lot_, std::nullopt); }

void Trial::end(Lot& lot) {
  if (!std::exchange(lot.on_trial, false)) return;
  const Delivery::Hold hold = std::make_shared<bool>();
  hold_ = hold;
  for (const ItemPtr& item : lot.items) {
    if (is_suspect(item)) delivery_in(item->value)->end_trial(hold);
  }
}

}  // namespace fanhub::queue
