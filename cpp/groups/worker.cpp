#include "groups/worker.hpp"

#include <algorithm>

#include "groups/ordered_consumer.hpp"
#include "groups/sharing_consumer.hpp"
#include "sync/when_all.hpp"

namespace fanhub {

Worker::Worker(const ConsumerDependencies& dependencies, const ConsumerOptions& options)
    : dependencies_(dependencies), options_(options) {
  if (dependencies.settings.streams.may_be_many())
    dependencies_.scheduler = &scheduler_.emplace(dependencies.executor, dependencies.address);
}

GroupConsumer& Worker::add_consumer(const std::string& key) {
  const StreamTag stream = tag_of(key);
  ConsumerDependencies own = dependencies_;
  if (scheduler_) {
    own.wake = [woken = woken_, stream, wake = dependencies_.wake] {
      const std::scoped_lock lock(woken->mutex);
      if (woken->streams.empty()) wake();
      woken->streams.insert(stream);
    };
  }
  std::unique_ptr<GroupConsumer>& consumer = consumers_[stream];
  if (consumer) replaced_.push_back(std::move(consumer));
  if (options_.is_pipe()) {
    consumer = std::make_unique<OrderedConsumer>(own, options_, key);
  } else {
    consumer = std::make_unique<SharingConsumer>(own, options_, key);
  }
  return *consumer;
}

void Worker::open(const Start& since, const Promise& promise) {
  if (const auto& prefix = dependencies_.settings.streams.prefix) {
    open_with_prefix(*prefix, since, promise);
  } else {
    open_consumers(since, [promise] { promise->succeed(); }, promise);
  }
}

// A key says that the group has started. A stream that lacks the group after that has appeared
// since, perhaps while no worker ran, and is read from its first entry.
void Worker::open_with_prefix(const std::string& prefix, const Start& since,
                              const Promise& promise) {
  const std::string key = prefix + "*:started:" + options_.group;
  const auto send = [this, promise](std::initializer_list<std::string_view> command,
                                    std::function<void(redis::ReplyReader)> on_reply) {
    if (!scheduler_ || closed_) return;
    redis::Request request{
        .commands = {}, .on_replies = std::move(on_reply), .on_error = failure_of(promise)};
    request.commands.add(command);
    scheduler_->connection().send(std::move(request));
  };
  send({"GET", key}, [=, this, since = since](redis::ReplyReader reply) {
    if (!reply.at(redis::Replies::Type::nil)) {
      reply.text();
      open_consumers({.rest = Mark::origin()}, [promise] { promise->succeed(); }, promise);
      return;
    }
    const auto note_start = [=] {
      send({"SET", key, "1"}, [promise](redis::ReplyReader done) {
        done.text();
        promise->succeed();
      });
    };
    open_consumers(since, note_start, promise);
  });
}

void Worker::open_consumers(const Start& since, const std::function<void()>& on_open,
                            const Promise& promise) {
  follows_streams_ = scheduler_.has_value();
  const auto left = std::make_shared<std::size_t>(dependencies_.streams.all().size());
  if (*left == 0) on_open();
  const auto on_each = [left, on_open] {
    if (--*left == 0) on_open();
  };
  for (const auto& [stream, live] : dependencies_.streams.all()) {
    // The live reader has not been through one that has only just been found.
    const bool is_new = live.cursor.mark == Mark::origin();
    add_consumer(live.key).open(is_new ? live.cursor.mark : since.in(live.key), on_each,
                                failure_of(promise));
  }
}

void Worker::on_added(const std::string& key) {
  if (!follows_streams_) return;
  forget_finished();
  const StreamTag stream = tag_of(key);
  ending_.erase(stream);
  const auto found = consumers_.find(stream);
  if (found == consumers_.end() || found->second->stopped()) {
    add_consumer(key).open_new();
  } else {
    found->second->on_grown();
  }
}

void Worker::on_grown(StreamTag stream) {
  if (follows_streams_) consumers_.at(stream)->on_grown();
}

void Worker::on_ended(const EndedStream& ended) {
  if (!follows_streams_) return;
  ending_.insert(tag_of(ended.key));
  consumers_.at(tag_of(ended.key))->on_ended(ended, ended_stats_);
}

void Worker::forget_finished() {
  std::erase_if(replaced_, std::mem_fn(&GroupConsumer::finished));
  std::erase_if(ending_, [this](StreamTag stream) {
    return consumers_.at(stream)->finished() && consumers_.erase(stream) > 0;
  });
}

void Worker::advance() {
  if (!scheduler_) {
    for (const auto& [stream, consumer] : consumers_) consumer->advance();
    return;
  }
  std::unique_lock lock(woken_->mutex);
  const std::set<StreamTag> woken = std::exchange(woken_->streams, {});
  lock.unlock();
  scheduler_->serve();
  for (const StreamTag stream : woken) {
    if (const auto found = consumers_.find(stream); found != consumers_.end())
      found->second->advance();
  }
}

void Worker::stop_reading() {
  follows_streams_ = false;
  for (const auto& [stream, consumer] : consumers_) consumer->stop_reading();
  if (scheduler_) scheduler_->connection().close();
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
  if (consumers_.empty()) shared->taken = true;
  for (const auto& [stream, consumer] : consumers_) {
    if (closed_ || !ending_.contains(stream)) consumer->redrive(shared);
  }
}

void Worker::close(bool hands_on, const Promise& promise) {
  const auto all = when_all<Stats>([promise](const Stats& last) {
    if (promise) promise->succeed(last);
  });
  *all = ended_stats();
  closed_ = true;
  stop_reading();
  for (const auto& [stream, consumer] : consumers_) {
    if (!consumer->closed() || !ending_.contains(stream)) consumer->close(hands_on, all);
  }
  options_.queue.reset();
}

Stats Worker::ended_stats() const {
  Stats stats = *ended_stats_;
  for (const char* name :
       {"active", "pending", "acknowledged", "claimed", "dead", "gaps", "leases_lost"})
    add_count(stats, name, 0);
  stats["error"] = std::monostate();
  return stats;
}

Stats Worker::stats() const {
  Stats stats = ended_stats();
  for (const auto& [stream, consumer] : consumers_) {
    if (!consumer->closed() || !ending_.contains(stream)) consumer->add_stats(stats);
  }
  return stats;
}

std::optional<std::string> Worker::problem() const {
  for (const auto& [stream, consumer] : consumers_) {
    if (auto problem = consumer->problem()) return problem;
  }
  return std::nullopt;
}

bool Worker::finished() const {
  return closed_ && std::ranges::all_of(replaced_, &GroupConsumer::finished) &&
         std::ranges::all_of(consumers_, [](auto& each) { return each.second->finished(); });
}

}  // namespace fanhub
