#include "groups/worker.hpp"

#include <algorithm>

#include "groups/ordered_consumer.hpp"
#include "groups/sharing_consumer.hpp"

namespace fanhub {
namespace {

/// A value for consumers to share. `answer` gets it when the last of them has let go.
template <class Value, class Callback>
std::shared_ptr<Value> when_all(const Callback& answer) {
  const auto value = std::make_shared<Value>();
  return {value.get(), [value, answer](Value* /*same*/) { answer(*value); }};
}

}  // namespace

Worker::Worker(const ConsumerDependencies& dependencies, const ConsumerOptions& options) {
  for (std::size_t stream = 0; stream < dependencies.settings.streams.size(); ++stream) {
    if (options.is_pipe()) {
      consumers_.push_back(std::make_unique<OrderedConsumer>(dependencies, options, stream));
    } else {
      consumers_.push_back(std::make_unique<SharingConsumer>(dependencies, options, stream));
    }
  }
}

void Worker::open(const Promise& promise) {
  const auto all = when_all<bool>([promise](bool /*unused*/) { promise->succeed(); });
  for (const auto& consumer : consumers_) {
    consumer->open([all] {}, [promise](const Error& error) { promise->fail(error); });
  }
}

void Worker::advance() {
  for (const auto& consumer : consumers_) consumer->advance();
}

void Worker::stop_reading() {
  for (const auto& consumer : consumers_) consumer->stop_reading();
}

void Worker::redrive(bool force, const Promise& promise) {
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
  for (const auto& consumer : consumers_) consumer->redrive(shared);
}

void Worker::close(bool hands_on, const Promise& promise) {
  const auto all = when_all<Stats>([promise](const Stats& last) {
    if (promise) promise->succeed(last);
  });
  for (const auto& consumer : consumers_) consumer->close(hands_on, all);
}

Stats Worker::stats() const {
  Stats stats;
  for (const auto& consumer : consumers_) consumer->add_stats(stats);
  return stats;
}

std::optional<std::string> Worker::problem() const {
  for (const auto& consumer : consumers_) {
    if (auto problem = consumer->problem()) return problem;
  }
  return std::nullopt;
}

bool Worker::finished() const { return std::ranges::all_of(consumers_, &GroupConsumer::finished); }

}  // namespace fanhub
