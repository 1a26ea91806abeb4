#include "runtime/engine.hpp"

#include <utility>

#include "os/turns.hpp"
#include "stream/writer.hpp"

namespace fanhub {

using namespace std::chrono_literals;

Engine::Engine(asio::io_context& io, const Settings& settings, Hub& hub,
               const OriginPolicy& origin_policy, Log& log)
    : io_(io),
      settings_(settings),
      hub_(hub),
      origin_policy_(origin_policy),
      log_(log),
      relayed_(io.get_executor(), settings.timeouts, log),
      timer_(io.get_executor()) {
  if (settings.address) {
    source_.emplace(io.get_executor(), settings, *settings.address, hub, log,
                    [this] { return !servers_.empty(); });
  }
}

void Engine::open(const Promise& promise) {
  if (source_) {
    source_->open(promise);
  } else {
    promise->succeed();
  }
}

void Engine::start() {
  require_unsealed();
  if (source_) source_->start([this] { return consumers_.any_running(); });
}

void Engine::seal() {
  sealed_ = true;
  if (source_) source_->stop_reading();
  hub_.close();
  for (const auto& [id, open] : relays_) open->shut_down();
  while (!servers_.empty()) close_server(servers_.begin()->first, nullptr);
}

void Engine::close() {
  seal();
  consumers_.stop_all();
  if (source_) source_->finish();
  await_end(Clock::now() + 1s);
}

void Engine::await_end(Clock::time_point write_deadline) {
  if (source_ && Clock::now() >= write_deadline) source_->writer().close();
  if (servers_closing_ == 0 && (!source_ || source_->writer().idle())) {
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
    spec.since = settings_.hub.parse_start(spec.since_text);
  }
  if (source_) source_->follow(mailbox, spec);
  hub_.subscribe(mailbox, std::move(spec));
}

void Engine::publish(redis::Commands commands, const Promise& promise) {
  if (source_) stream::write_entries(source_->writer(), std::move(commands), promise);
}

void Engine::listen(std::int64_t id, Descriptor socket, ServerConfig config) {
  server(id).listen(std::move(socket), std::move(config));
}

void Engine::admit(std::int64_t id, std::int64_t auth_request, const std::optional<Grant>& grant) {
  if (const auto found = servers_.find(id); found != servers_.end()) {
    found->second->pending_auth()->answer(auth_request, grant);
  }
}

void Engine::adopt(std::int64_t id, Descriptor socket, Upgrade upgrade) {
  server(id).adopt(std::move(socket), std::move(upgrade));
}

Server& Engine::server(std::int64_t id) {
  require_unsealed();
  auto& found = servers_[id];
  if (!found) {
    found = std::make_shared<Server>(io_.get_executor(), hub_, origin_policy_, health_,
                                     settings_.timeouts, log_);
  }
  return *found;
}

void Engine::open_relay(std::int64_t id, ClientPolicy policy) {
  require_unsealed();
  relays_[id] = std::make_shared<ProxiedSession>(io_.get_executor(), std::move(policy), hub_,
                                                 health_, relayed_);
}

ProxiedSession& Engine::relay(std::int64_t id) {
  const auto found = relays_.find(id);
  if (found == relays_.end()) throw Error(Fault::closed, "the socket is closed");
  return *found->second;
}

void Engine::close_relay(std::int64_t id) {
  if (const auto found = relays_.extract(id)) found.mapped()->leave();
}

void Engine::close_server(std::int64_t id, const Promise& promise) {
  const auto server = servers_.extract(id);
  if (!server) return;
  ++servers_closing_;
  server.mapped()->close([this, promise] {
    --servers_closing_;
    if (promise) promise->succeed();
  });
}

void Engine::start_consumer(std::int64_t id, const ConsumerOptions& options,
                            std::function<void()> wake, const Promise& promise) {
  require_unsealed();
  if (!source_ || !settings_.address) {
    throw Error(Fault::invalid_value, "consumer groups need Redis, and a memory:// hub has none");
  }
  consumers_.start_consumer(id,
                            {.executor = io_.get_executor(),
                             .settings = settings_.hub,
                             .address = *settings_.address,
                             .writer = source_->writer(),
                             .log = log_,
                             .wake = std::move(wake)},
                            options, promise);
}

void Engine::on_demand() {
  if (source_) source_->wake_catch_up();
  step_snapshots();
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
  return source_ ? source_->problem() : std::nullopt;
}

Stats Engine::stats() {
  Stats stats = hub_.stats();
  auto why = problem();
  stats["connected"] = !why;
  // These are no reason to take the hub's sockets out of service.
  if (!why) why = consumers_.problem();
  if (!why) why = hub_.misfit();
  stats["error"] = why ? Stats::mapped_type(*why) : std::monostate();
  stats["outages"] = source_ ? source_->live().outages() : 0;
  return stats;
}

}  // namespace fanhub
