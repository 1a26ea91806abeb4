#include "protocol/app_channel.hpp"

#include <utility>

namespace fanhub {
namespace {

constexpr std::size_t max_weight = std::size_t{256} << 10;

std::size_t weight_of(const AppChannel::Item& item) {
  const auto* const message = std::get_if<Message>(&item);
  return sizeof item + (message != nullptr ? message->bytes.size() : 0);
}

}  // namespace

bool AppChannel::push(Item item) {
  Lock held = lock();
  if (!items_.empty() && std::holds_alternative<CloseFrame>(items_.back())) return true;
  weight_ += weight_of(item);
  items_.push_back(std::move(item));
  const bool room = weight_ < max_weight;
  full_ = full_ || !room;
  wake_waiters(std::move(held));
  return room;
}

std::optional<AppChannel::Item> AppChannel::take(bool& wants_room) {
  const Lock held = lock();
  if (items_.empty()) return std::nullopt;
  if (std::holds_alternative<CloseFrame>(items_.front())) return items_.front();
  Item item = std::move(items_.front());
  items_.pop_front();
  weight_ -= weight_of(item);
  wants_room = weight_ < max_weight && std::exchange(full_, false);
  return item;
}

}  // namespace fanhub
