#include "groups/read_scheduler.hpp"

#include <utility>

namespace fanhub {

void ReadScheduler::enter(Ticket& ticket) {
  if (!ticket.place_) ticket.place_ = line_.insert(line_.end(), &ticket);
  serve();
}

void ReadScheduler::enter_first(Ticket& ticket) {
  withdraw(ticket);
  ticket.place_ = line_.insert(line_.begin(), &ticket);
  serve();
}

void ReadScheduler::finish(Ticket& ticket) {
  if (!std::exchange(ticket.started_, false)) return;
  --under_way_;
  serve();
}

void ReadScheduler::withdraw(Ticket& ticket) {
  if (const auto place = std::exchange(ticket.place_, std::nullopt)) line_.erase(*place);
}

void ReadScheduler::serve() {
  while (under_way_ < most_under_way && !line_.empty()) {
    Ticket& ticket = *line_.front();
    const Outcome outcome = ticket.request_();
    if (outcome == Outcome::no_room) return;
    withdraw(ticket);
    if (outcome == Outcome::started) {
      ticket.started_ = true;
      ++under_way_;
    }
  }
}

}  // namespace fanhub
