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

void Trial::set_apart(Batch& batch, std::vector<ItemPtr>& rest) {
  const auto first = std::ranges::find_if(batch.items, is_suspect);
  if (first == batch.items.end()) return;
  const Suspicion suspicion = suspicion_of(*first);
  const std::size_t most = suspicion == Suspicion::alone ? 1 : most_together;
  for (ItemPtr& item : std::exchange(batch.items, {})) {
    const bool tried = batch.items.size() < most && suspicion_of(item) == suspicion;
    (tried ? batch.items : rest).push_back(std::move(item));
  }
}

void Trial::begin(Batch batch) {
  const Delivery::Hold hold = std::make_shared<bool>();
  hold_ = hold;
  for (const ItemPtr& item : batch.items) {
    if (is_suspect(item)) delivery_in(item->value)->begin_trial(batch.items.size() == 1, hold);
  }
  batch.on_trial = true;
  batch_ = std::move(batch);
}

std::optional<Batch> Trial::take() { return std::exchange(batch_, std::nullopt); }

void Trial::end(Batch& batch) {
  if (!std::exchange(batch.on_trial, false)) return;
  const Delivery::Hold hold = std::make_shared<bool>();
  hold_ = hold;
  for (const ItemPtr& item : batch.items) {
    if (is_suspect(item)) delivery_in(item->value)->end_trial(hold);
  }
}

}  // namespace fanhub::queue
