#include "runtime/crew.hpp"

#include <algorithm>

namespace fanhub {
namespace {

/// A value for members to share. `answer` gets it when the last of them has let go.
template <class Value, class Answer>
std::shared_ptr<Value> when_all(const Answer& answer) {
  const auto value = std::make_shared<Value>();
  return {value.get(), [value, answer](Value* /*same*/) { answer(*value); }};
}

}  // namespace

void Crew::hire(std::int64_t id, const Surroundings& around, const Work& work,
                const Promise& promise) {
  sweep();
  const auto all = when_all<bool>([promise](bool /*unused*/) { promise->succeed(); });
  for (std::size_t stream = 0; stream < around.settings.hub.streams.size(); ++stream) {
    members_[id]
        .emplace_back(around, work, stream)
        .open([all] {}, [promise](const Error& error) { promise->fail(error); });
  }
}

std::list<Member>& Crew::members(std::int64_t id) {
  const auto found = members_.find(id);
  return found == members_.end() ? nobody_ : found->second;
}

Figures Crew::stats(std::int64_t id) {
  Figures figures;
  for (const Member& member : members(id)) member.add_stats(figures);
  return figures;
}

std::optional<std::string> Crew::problem() const {
  for (const auto& [id, members] : members_) {
    for (const Member& member : members) {
      if (auto problem = member.problem()) return problem;
    }
  }
  return std::nullopt;
}

void Crew::redrive(std::int64_t id, bool force, const Promise& promise) {
  if (members(id).empty()) throw Error(Fault::closed, "the worker is closed");
  const auto shared = when_all<Redrive::Order>([promise](const Redrive::Order& order) {
    if (order.error) {
      promise->fail(*order.error);
    } else if (!order.taken) {
      promise->fail(
          Error(Fault::redis, "this pipe stands by; redrive on the one that has the lease"));
    } else if (order.unfinished > 0) {
      promise->fail(
          Error(Fault::connection,
                "the pipe lost its lease; the dead letters that it had not written stay"));
    } else {
      promise->succeed(order.given);
    }
  });
  shared->force = force;
  for (Member& member : members(id)) member.redrive(shared);
}

void Crew::sweep() {
  std::erase_if(members_, [](const auto& entry) {
    return std::ranges::all_of(entry.second, &Member::finished);
  });
}

void Crew::dismiss(std::int64_t id, const Promise& promise) {
  const auto all = when_all<Figures>([promise](const Figures& last) { promise->succeed(last); });
  for (Member& member : members(id)) member.close(/*hands_on=*/true, all);
  sweep();
}

void Crew::dismiss_all() {
  for (auto& [id, members] : members_) {
    for (Member& member : members) member.close(/*hands_on=*/false, std::make_shared<Figures>());
  }
}

bool Crew::at_work() const {
  return std::ranges::any_of(members_, [](const auto& entry) {
    return !entry.second.empty() && !entry.second.front().closed();
  });
}

}  // namespace fanhub
