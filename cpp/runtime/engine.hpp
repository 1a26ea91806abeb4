#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "groups/consumers.hpp"
#include "hub/hub.hpp"
#include "os/asio.hpp"
#include "protocol/proxied_session.hpp"
#include "runtime/publish_encoder.hpp"
#include "runtime/redis_source.hpp"
#include "runtime/settings.hpp"
#include "server/server.hpp"

namespace fanhub {

/// Everything that lives on the I/O thread, wired together. Runtime documents the calls.
class Engine {
 public:
  Engine(asio::io_context& io, const Settings& settings, Hub& hub,
         const OriginPolicy& origin_policy, Log& log);

  void open(const Promise& promise);
  void start();
  void seal();
  /// Stops the io_context once sockets have closed and writes have been answered.
  void close();

  void subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec);
  void publish(redis::Commands commands, const Promise& promise);
  void listen(std::int64_t id, Descriptor socket, ServerConfig config);
  void admit(std::int64_t id, std::int64_t auth_request, const std::optional<Grant>& grant);
  void adopt(std::int64_t id, Descriptor socket, Upgrade upgrade);
  void close_server(std::int64_t id, const Promise& promise);
  void open_relay(std::int64_t id, ClientPolicy policy);
  /// Throws if it is not open.
  ProxiedSession& relay(std::int64_t id);
  void close_relay(std::int64_t id);
  void start_consumer(std::int64_t id, const ConsumerOptions& options, std::function<void()> wake,
                      const Promise& promise);
  [[nodiscard]] Consumers& consumers() { return consumers_; }
  /// Null if the hub has no group.
  [[nodiscard]] Bookmark* bookmark() { return source_ ? source_->bookmark() : nullptr; }
  /// As in Hub.
  void on_demand();
  [[nodiscard]] Stats stats();
  [[nodiscard]] Hub& hub() { return hub_; }

 private:
  Server& server(std::int64_t id);
  void step_snapshots();
  void require_unsealed() const;
  void await_end(Clock::time_point write_deadline);
  [[nodiscard]] std::optional<std::string> problem();

  asio::io_context& io_;
  const Settings& settings_;
  Hub& hub_;
  const OriginPolicy& origin_policy_;
  Log& log_;
  std::optional<RedisSource> source_;
  Consumers consumers_;
  const Health health_{.problem = [this] { return problem(); },
                       .stats = [this] { return stats(); }};
  Peers relayed_;
  std::map<std::int64_t, std::shared_ptr<ProxiedSession>> relays_;
  std::map<std::int64_t, std::shared_ptr<Server>> servers_;
  int servers_closing_ = 0;
  Timer timer_;
  bool snapshot_step_queued_ = false;
  bool sealed_ = false;
};

}  // namespace fanhub
