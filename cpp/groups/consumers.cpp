#include "groups/consumers.hpp"

#include <algorithm>

namespace fanhub {
namespace {

/// A value for consumers to share. `answer` gets it when the last of them has let go.
template <class Value, class Callback>
std::shared_ptr<Value> when_all(const Callback& answer) {
  const auto value = std::make_shared<Value>();
  return {value.get(), [value, answer](Value* /*same*/) { answer(*value); }};
}

}  // namespace

void Consumers::start_consumer(std::int64_t id, const ConsumerDependencies& dependencies,
                               const ConsumerOptions& options, const Promise& promise) {
  sweep();
  const auto all = when_all<bool>([promise](bool /*unused*/) { promise->succeed(); });
  for (std::size_t stream = 0; stream < dependencies.settings.streams.size(); ++stream) {
    consumers_[id]
        .emplace_back(dependencies, options, stream)
        .open([all] {}, [promise](const Error& error) { promise->fail(error); });
  }
}

std::list<GroupConsumer>& Consumers::consumers(std::int64_t id) {
  const auto found = consumers_.find(id);
  return found == consumers_.end() ? nobody_ : found->second;
}

Stats Consumers::stats(std::int64_t id) {
  Stats stats;
  for (const GroupConsumer& consumer : consumers(id)) consumer.add_stats(stats);
  return stats;
}

std::optional<std::string> Consumers::problem() const {
  for (const auto& [id, consumers] : consumers_) {
    for (const GroupConsumer& consumer : consumers) {
      if (auto problem = consumer.problem()) return problem;
    }
  }
  return std::nullopt;
}

void Consumers::redrive(std::int64_t id, bool force, const Promise& promise) {
  if (consumers(id).empty()) throw Error(Fault::closed, "the worker is closed");
  const auto shared = when_all<Redrive::Call>([promise](const Redrive::Call& call) {
    if (call.error) {
      promise->fail(*call.error);
    } else if (!call.taken) {
      promise->fail(
          Error(Fault::redis, "this pipe stands by; redrive on the one that has the lease"));
    } else if (call.unfinished > 0) {
      promise->fail(
          Error(Fault::connection,
                "the pipe lost its lease; the dead letters that it had not written stay"));
    } else {
      promise->succeed(call.given);
    }
  });
  shared->force = force;
  for (GroupConsumer& consumer : consumers(id)) consumer.redrive(shared);
}

void Consumers::sweep() {
  std::erase_if(consumers_, [](const auto& entry) {
    return std::ranges::all_of(entry.second, &GroupConsumer::finished);
  });
}

void Consumers::stop_consumer(std::int64_t id, const Promise& promise) {
  const auto all = when_all<Stats>([promise](const Stats& last) { promise->succeed(last); });
  for (GroupConsumer& consumer : consumers(id)) consumer.close(/*hands_on=*/true, all);
  sweep();
}

void Consumers::stop_all() {
  for (auto& [id, consumers] : consumers_) {
    for (GroupConsumer& consumer : consumers)
      consumer.close(/*hands_on=*/false, std::make_shared<Stats>());
  }
}

bool Consumers::any_running() const {
  return std::ranges::any_of(consumers_, [](const auto& entry) {
    return !entry.second.empty() && !entry.second.front().closed();
  });
}

}  // namespace fanhub
