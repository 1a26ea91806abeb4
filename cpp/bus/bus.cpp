#include "bus/bus.hpp"

#include <utility>

#include "base/thread.hpp"
#include "bus/station.hpp"

namespace fanhub::bus {

Bus::Bus(Settings settings, const std::optional<redis::Address>& redis, std::shared_ptr<Log> log)
    : station_(make_fork_safe<Station>(std::move(settings), redis, std::move(log))) {
  run_without_signals([station = station_] { station->run(); });
}

Bus::~Bus() {
  if (birthplace_.here()) station_->close();
}

Station& Bus::station() {
  birthplace_.require_here();
  return *station_;
}

Answer Bus::open() { return station().open(); }

Order Bus::listen(std::string id, Seconds timeout) {
  Order order{.id = std::move(id),
              .deadline = Clock::now() + std::chrono::ceil<Clock::duration>(timeout),
              .timeout = timeout,
              .armed = make_fork_safe<Outcome>(),
              .ending = make_fork_safe<Outcome>()};
  station().listen(order);
  return order;
}

void Bus::cancel(const Order& order) { station().cancel(order); }

Answer Bus::publish(std::string id, std::string reply) {
  Answer answer = make_fork_safe<Outcome>();
  station().publish({.id = std::move(id), .reply = std::move(reply), .answer = answer});
  return answer;
}

Figures Bus::stats() { return station().stats(); }

Answer Bus::close() { return station().close(); }

}  // namespace fanhub::bus
