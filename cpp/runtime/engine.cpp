#include "runtime/engine.hpp"

#include <utility>

#include "position/since.hpp"
#include "runtime/memory_source.hpp"
#include "runtime/redis_source.hpp"
#include "stream/writer.hpp"
#include "sync/turns.hpp"

namespace fanhub {

using namespace std::chrono_literals;

Engine::Engine(asio::io_context& io, const Settings& settings, Hub& hub,
               const OriginPolicy& origin_policy, Log& log)
    : io_(io),
      settings_(settings),
      hub_(hub),
      origin_policy_(origin_policy),
      log_(log),
      session_peers_(io.get_executor(), settings.timeouts, log),
      timer_(io.get_executor()) {
  hub.scanner().listen(*this);
  if (!settings.address) {
    source_ = std::make_unique<MemorySource>(io.get_executor(), settings.memory, hub);
    if (!settings.group) return;
    log.write(Level::warning, "no group", [] {
      return std::string("a group needs Redis, so this memory:// hub keeps no places");
    });
    return;
  }
  source_ = std::make_unique<RedisSource>(io.get_executor(), *settings.address, hub, log);
  writer_.emplace(io.get_executor(), *settings.address);
  if (settings.group) {
    bookmark_.emplace(io.get_executor(), *writer_,
                      BookmarkSettings{*settings.group, settings.abandon_after}, hub, log,
                      [this] { return !servers_.empty(); });
  }
}

void Engine::open(const Promise& promise) {
  const auto load_places = [this, promise] {
    if (bookmark_) {
      bookmark_->load(promise);
    } else {
      promise->succeed();
    }
  };
  source_->open(promise, load_places);
}

void Engine::start() {
  require_unsealed();
  started_ = true;
  // Workers and archivers fetch the entries themselves, so the live reader need not fetch them a
  // second time.
  const auto may_skim = [this] {
    return !hub_.has_subscribers() && !settings_.hub.retain &&
           (archivers_ > 0 || std::ranges::any_of(workers_, &Worker::running));
  };
  source_->start(may_skim);
  if (bookmark_) bookmark_->start();
}

void Engine::seal() {
  sealed_ = true;
  source_->stop();
  if (bookmark_) bookmark_->stop();
  // A handler still gets what has arrived, and its snapshot counts as that.
  while (hub_.snapshots().due()) hub_.snapshots().step();
  hub_.close();
  for (const auto& session : sessions_) session->shut_down();
  while (!servers_.empty()) close_server(*servers_.begin(), nullptr);
}

void Engine::close() {
  seal();
  for (const auto& worker : workers_) worker->close(/*hands_on=*/false, nullptr);
  if (writer_ && !started_) writer_->close();
  if (bookmark_ && started_) bookmark_->save();
  await_end(Clock::now() + 1s);
}

void Engine::await_end(Clock::time_point write_deadline) {
  if (writer_ && Clock::now() >= write_deadline) writer_->close();
  if (servers_closing_ == 0 && (!writer_ || writer_->idle())) {
    io_.stop();
  } else {
    after(timer_, 1ms, [this, write_deadline] { await_end(write_deadline); });
  }
}

void Engine::require_unsealed() const {
  if (sealed_) throw Error(Fault::closed, "the hub is closed");
}

void Engine::subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec) {
  if (sealed_) mailbox->end(EndReason::hub_closed, hub_.position());
  require_unsealed();
  // An age counts from now, however long ago a handler was declared.
  if (!spec.since_text.empty()) {
    spec.since = parse_since(spec.since_text, settings_.hub.streams);
  }
  if (bookmark_) bookmark_->follow(mailbox, spec);
  hub_.subscribe(mailbox, std::move(spec));
}

void Engine::wake_at(const std::weak_ptr<Mailbox>& mailbox, Clock::time_point time) {
  wake_alarms_.erase(mailbox);
  wake_alarms_[mailbox].set(io_.get_executor(), time, [this, mailbox] {
    wake_alarms_.erase(mailbox);
    if (const auto alive = mailbox.lock()) alive->wake();
  });
}

void Engine::publish(redis::Commands commands, const Promise& promise) {
  if (writer_) stream::write_entries(*writer_, std::move(commands), promise);
}

std::shared_ptr<Server> Engine::open_server() {
  require_unsealed();
  return *servers_
              .insert(std::make_shared<Server>(io_.get_executor(), hub_, origin_policy_, health_,
                                               settings_.timeouts, log_))
              .first;
}

void Engine::close_server(const std::shared_ptr<Server>& server, const Promise& promise) {
  const auto open = servers_.extract(server);
  if (!open) return;
  ++servers_closing_;
  open.value()->close([this, promise] {
    --servers_closing_;
    if (promise) promise->succeed();
  });
}

std::shared_ptr<ProxiedSession> Engine::open_session(ClientPolicy policy) {
  require_unsealed();
  return *sessions_
              .insert(std::make_shared<ProxiedSession>(io_.get_executor(), std::move(policy), hub_,
                                                       health_, session_peers_))
              .first;
}

void Engine::close_session(const std::shared_ptr<ProxiedSession>& session) {
  session->leave();
  sessions_.erase(session);
}

std::shared_ptr<Worker> Engine::open_worker(const ConsumerOptions& options,
                                            std::function<void()> wake) {
  require_unsealed();
  if (!writer_ || !settings_.address) {
    throw Error(Fault::invalid_value, "consumer groups need Redis, and a memory:// hub has none");
  }
  std::erase_if(workers_, std::mem_fn(&Worker::finished));
  const ConsumerDependencies dependencies{.executor = io_.get_executor(),
                                          .settings = settings_.hub,
                                          .streams = hub_.streams(),
                                          .address = *settings_.address,
                                          .writer = *writer_,
                                          .log = log_,
                                          .wake = std::move(wake)};
  return workers_.emplace_back(std::make_shared<Worker>(dependencies, options));
}

void Engine::close_worker(Worker& worker, const Promise& promise) {
  worker.close(/*hands_on=*/true, promise);
  std::erase_if(workers_, std::mem_fn(&Worker::finished));
}

void Engine::on_demand() {
  source_->on_demand();
  step_snapshots();
}

void Engine::on_added(const std::string& key) {
  if (bookmark_) bookmark_->on_added(key);
  for (const auto& worker : workers_) worker->on_added(key);
}

void Engine::on_grown(StreamTag stream) {
  for (const auto& worker : workers_) worker->on_grown(stream);
}

void Engine::on_ended(const EndedStream& ended) {
  if (bookmark_) bookmark_->on_ended(ended.key);
  for (const auto& worker : workers_) worker->on_ended(ended);
}

void Engine::step_snapshots() {
  if (!hub_.snapshots().due() || std::exchange(snapshot_step_queued_, true)) return;
  in_turn(io_.get_executor(), [this] {
    if (hub_.snapshots().due()) hub_.snapshots().step();
    snapshot_step_queued_ = false;
    step_snapshots();
  });
}

std::optional<std::string> Engine::problem() {
  if (sealed_) return "the hub is closed";
  return source_->problem();
}

Stats Engine::stats() {
  Stats stats = hub_.stats();
  auto why = problem();
  stats["connected"] = !why;
  // These are no reason to take the hub's sockets out of service.
  for (const auto& worker : workers_) {
    if (!why) why = worker->problem();
  }
  if (!why) why = hub_.misfit();
  stats["error"] = why ? Stats::mapped_type(*why) : std::monostate();
  stats["outages"] = source_->outages();
  stats["connections"] = static_cast<std::int64_t>(connections());
  stats.insert(counts_.begin(), counts_.end());
  return stats;
}

std::size_t Engine::connections() const {
  auto total = static_cast<std::size_t>(app_sockets_);
  for (const auto& server : servers_) total += server->peers().count(Peers::Kind::client);
  return total;
}

std::string Engine::metrics() {
  std::vector<GroupStats> groups;
  for (const auto& worker : workers_) {
    if (!worker->running()) continue;
    groups.push_back({.group = worker->options().group,
                      .is_pipe = worker->options().is_pipe(),
                      .stats = worker->stats()});
  }
  return metrics_text(stats(), groups);
}

}  // namespace fanhub
