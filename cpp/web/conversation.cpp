#include "web/conversation.hpp"

#include <utility>

namespace fanhub::web {
namespace {

constexpr std::size_t max_weight = std::size_t{256} << 10;

std::size_t weight_of(const Conversation::News& news) {
  const auto* const message = std::get_if<Message>(&news);
  return sizeof news + (message != nullptr ? message->bytes.size() : 0);
}

}  // namespace

bool Conversation::tell(News news) {
  Lock held = lock();
  if (!news_.empty() && std::holds_alternative<Goodbye>(news_.back())) return true;
  weight_ += weight_of(news);
  news_.push_back(std::move(news));
  const bool room = weight_ < max_weight;
  full_ = full_ || !room;
  announce(std::move(held));
  return room;
}

std::optional<Conversation::News> Conversation::take(bool& wants_room) {
  const Lock held = lock();
  if (news_.empty()) return std::nullopt;
  if (std::holds_alternative<Goodbye>(news_.front())) return news_.front();
  News news = std::move(news_.front());
  news_.pop_front();
  weight_ -= weight_of(news);
  wants_room = weight_ < max_weight && std::exchange(full_, false);
  return news;
}

}  // namespace fanhub::web
