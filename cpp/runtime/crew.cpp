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
  const auto all = when_all(promise);
  for (std::size_t stream = 0; stream < around.settings.hub.streams.size(); ++stream) {
    members_[id]
        .emplace_back(around, work, stream)
        .open([all] {}, [promise](const Error& error) { promise->fail(error); });
  }
}

void Crew::dismiss(std::int64_t id, const Promise& promise) {
  const auto all = when_all(promise);
  for (Member& member : members_[id]) member.close(/*hand_on=*/true, all);
}

void Crew::dismiss_all() {
  for (auto& [id, members] : members_) {
    for (Member& member : members) member.close(/*hand_on=*/false, nullptr);
  }
}

bool Crew::at_work() const {
  return std::ranges::any_of(members_, [](const auto& entry) {
    return !entry.second.empty() && !entry.second.front().closed();
  });
}

}  // namespace fanhub
