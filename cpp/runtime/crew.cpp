#include "runtime/crew.hpp"

#include <algorithm>

namespace fanhub {
namespace {

/// Keeps the promise when the last copy of what this returns has gone, unless it has failed.
std::shared_ptr<void> when_all(const Promise& promise) {
  return {promise.get(), [promise](Outcome* /*same*/) { promise->succeed(); }};
}

}  // namespace

void Crew::hire(std::int64_t id, const Member::Surroundings& around, const Work& work,
                const Promise& promise) {
  sweep();
  const auto all = when_all(promise);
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
  if (const auto last = last_stats_.find(id); last != last_stats_.end()) return last->second;
  Figures figures;
  for (const Member& member : members(id)) member.add_stats(figures);
  return figures;
}

void Crew::sweep() {
  std::erase_if(members_, [this](const auto& entry) {
    if (!std::ranges::all_of(entry.second, &Member::finished)) return false;
    last_stats_.emplace(entry.first, stats(entry.first));
    return true;
  });
}

void Crew::dismiss(std::int64_t id, const Promise& promise) {
  sweep();
  const auto all = when_all(promise);
  for (Member& member : members(id)) member.close(/*hands_on=*/true, all);
}

void Crew::dismiss_all() {
  for (auto& [id, members] : members_) {
    for (Member& member : members) member.close(/*hands_on=*/false, nullptr);
  }
}

bool Crew::at_work() const {
  return std::ranges::any_of(members_, [](const auto& entry) {
    return !entry.second.empty() && !entry.second.front().closed();
  });
}

}  // namespace fanhub
