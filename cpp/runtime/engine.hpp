#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "bookmark/bookmark.hpp"
#include "groups/worker.hpp"
#include "hub/hub.hpp"
#include "os/alarm.hpp"
#include "protocol/proxied_session.hpp"
#include "runtime/page_source.hpp"
#include "runtime/settings.hpp"
#include "server/server.hpp"

namespace fanhub {

/// Wires together, and owns, everything that lives on a hub's I/O thread. Only that thread uses it.
class Engine final : StreamListener {
 public:
  Engine(asio::io_context& io, const Settings& settings, Hub& hub,
         const OriginPolicy& origin_policy, Log& log);

  /// Fixes the hub's place in its streams. Who subscribes between this and `start` misses nothing.
  void open(const Promise& promise);
  void start();
  /// Stops reading, ends every subscription and closes the servers. Publishing still works.
  void seal();
  /// Stops the io_context once sockets have closed and writes have been answered.
  void close();

  void subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec);
  void wake_at(const std::weak_ptr<Mailbox>& mailbox, Clock::time_point time);
  /// The answer is the list of ids.
  void publish(redis::Commands commands, const Promise& promise);

  // The engine keeps each of these until it is closed. Making one throws once the hub is sealed.
  std::shared_ptr<Server> open_server();
  void close_server(const std::shared_ptr<Server>& server, const Promise& promise);
  std::shared_ptr<ProxiedSession> open_session(ClientPolicy policy);
  void close_session(const std::shared_ptr<ProxiedSession>& session);
  /// `wake` is as in ConsumerDependencies.
  std::shared_ptr<Worker> open_worker(const ConsumerOptions& options, std::function<void()> wake);
  void close_worker(Worker& worker, const Promise& promise);

  /// Archivers that have started, or with -1, stopped.
  void count_archivers(int change) { archivers_ += change; }

  /// For what only Python sees: `handler_errors` and `invalid`.
  void count(const std::string& stat) { add_count(counts_, stat.c_str(), 1); }
  /// Sockets that an ASGI server has begun to feed, or with -1, has finished with.
  void count_app_sockets(int change) { app_sockets_ += change; }

  /// As in Hub.
  void on_demand();
  [[nodiscard]] Stats stats();
  [[nodiscard]] std::string metrics();
  /// The connection that publishes. Null for `memory://`.
  [[nodiscard]] redis::Connection* writer() { return writer_ ? &*writer_ : nullptr; }
  [[nodiscard]] Hub& hub() { return hub_; }
  /// Null if the hub has no group.
  [[nodiscard]] Bookmark* bookmark() { return bookmark_ ? &*bookmark_ : nullptr; }

 private:
  void on_added(const std::string& key) override;
  void on_grown(StreamTag stream) override;
  void on_ended(const EndedStream& ended) override;
  void step_snapshots();
  void require_unsealed() const;
  void await_end(Clock::time_point write_deadline);
  [[nodiscard]] std::optional<std::string> problem();
  [[nodiscard]] std::size_t connections() const;

  asio::io_context& io_;
  const Settings& settings_;
  Hub& hub_;
  const OriginPolicy& origin_policy_;
  Log& log_;
  std::unique_ptr<PageSource> source_;
  // A memory:// hub has neither of these two.
  /// For publishing, bookmarks and acknowledgements. It opens when it is first needed.
  std::optional<redis::Connection> writer_;
  std::optional<Bookmark> bookmark_;

  const Health health_{.problem = [this] { return problem(); },
                       .stats = [this] { return stats(); },
                       .metrics = [this] { return metrics(); },
                       .connections = [this] { return connections(); },
                       .count_refusal = [this] { count("refused"); }};
  Stats counts_{{"refused", std::int64_t{0}},
                {"handler_errors", std::int64_t{0}},
                {"invalid", std::int64_t{0}}};
  int app_sockets_ = 0;
  Peers session_peers_;
  std::set<std::shared_ptr<ProxiedSession>> sessions_;
  std::set<std::shared_ptr<Server>> servers_;
  std::vector<std::shared_ptr<Worker>> workers_;
  int archivers_ = 0;
  int servers_closing_ = 0;
  Timer timer_;
  std::map<std::weak_ptr<Mailbox>, Alarm, std::owner_less<>> wake_alarms_;
  bool snapshot_step_queued_ = false;
  bool started_ = false;
  bool sealed_ = false;
};

}  // namespace fanhub
