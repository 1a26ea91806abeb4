#include "groups/read_scheduler.hpp"

#include <utility>

namespace fanhub {
namespace {

constexpr int most_under_way = 16;

}  // namespace

void ReadScheduler::move(Ticket& ticket, std::list<Ticket*>& line) {
  withdraw(ticket);
  ticket.line_ = &line;
  ticket.place_ = line.insert(line.end(), &ticket);
}

void ReadScheduler::withdraw(Ticket& ticket) {
  if (auto* const line = std::exchange(ticket.line_, nullptr)) line->erase(ticket.place_);
}

void ReadScheduler::enter(Ticket& ticket) {
  if (ticket.line_ == nullptr) {
    move(ticket, waiting_);
  } else if (ticket.line_ == &without_room_) {
    // Timers make it ask again and again. If that sent it to the back, it might never be first.
    if (under_way_ >= most_under_way) {
      move(ticket, waiting_);
    } else if (start(ticket)) {
      withdraw(ticket);
    }
  }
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

bool ReadScheduler::start(Ticket& ticket) {
  const Outcome outcome = ticket.request_();
  if (outcome == Outcome::started) {
    ticket.started_ = true;
    ++under_way_;
  }
  return outcome != Outcome::no_room;
}

void ReadScheduler::serve() {
  while (under_way_ < most_under_way && !waiting_.empty()) {
    Ticket& ticket = *waiting_.front();
    withdraw(ticket);
    if (!start(ticket)) move(ticket, without_room_);
  }
}

}  // namespace fanhub
