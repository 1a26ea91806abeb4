#include "groups/read_scheduler.hpp"

#include <utility>

namespace fanhub {

void ReadScheduler::move(Ticket& ticket, std::list<Ticket*>& line) {
  withdraw(ticket);
  ticket.line_ = &line;
  ticket.place_ = line.insert(line.end(), &ticket);
}

void ReadScheduler::withdraw(Ticket& ticket) {
  if (auto* const line = std::exchange(ticket.line_, nullptr)) line->erase(ticket.place_);
}

void ReadScheduler::enter(Ticket& ticket) {
  if (ticket.line_ != &waiting_) move(ticket, waiting_);
  serve();
}

void ReadScheduler::finish(Ticket& ticket) {
  if (!std::exchange(ticket.started_, false)) return;
  --under_way_;
  serve();
}

void ReadScheduler::retry() {
  for (Ticket* const ticket : without_room_) ticket->line_ = &waiting_;
  waiting_.splice(waiting_.begin(), without_room_);
  serve();
}

void ReadScheduler::serve() {
  constexpr int most_under_way = 16;
  while (under_way_ < most_under_way && !waiting_.empty()) {
    Ticket& ticket = *waiting_.front();
    withdraw(ticket);
    const Outcome outcome = ticket.request_();
    if (outcome == Outcome::no_room) {
      move(ticket, without_room_);
    } else if (outcome == Outcome::started) {
      ticket.started_ = true;
      ++under_way_;
    }
  }
}

}  // namespace fanhub
