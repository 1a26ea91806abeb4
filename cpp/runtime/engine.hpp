#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/asio.hpp"
#include "hub/hub.hpp"
#include "runtime/composer.hpp"
#include "runtime/crew.hpp"
#include "runtime/settings.hpp"
#include "runtime/source.hpp"
#include "web/relay.hpp"
#include "web/server.hpp"

namespace fanhub {

/// Everything that lives on the I/O thread, wired together. Runtime documents the calls.
class Engine {
 public:
  Engine(asio::io_context& io, const Settings& settings, Hub& hub, const web::Guard& guard,
         Log& log);

  void open(const Promise& promise);
  void start();
  void seal();
  /// Stops the io_context once sockets have closed and writes have been answered.
  void close();

  void subscribe(const std::shared_ptr<Mailbox>& mailbox, Subscription subscription);
  void await_warm(const Promise& promise);
  void publish(redis::Commands commands, const Promise& promise);
  void listen(std::int64_t id, Descriptor socket, web::Site site);
  void admit(std::int64_t id, std::int64_t petition, const std::optional<web::Grant>& grant);
  void adopt(std::int64_t id, Descriptor socket, web::Upgrade upgrade);
  void close_server(std::int64_t id, const Promise& promise);
  void open_relay(std::int64_t id, web::Terms terms);
  /// Throws if it is not open.
  web::Relay& relay(std::int64_t id);
  void close_relay(std::int64_t id);
  void hire(std::int64_t id, const Work& work, std::function<void()> summon,
            const Promise& promise);
  [[nodiscard]] Crew& crew() { return crew_; }
  /// Null if the hub has no group.
  [[nodiscard]] Bookmark* bookmark() { return source_ ? source_->bookmark() : nullptr; }
  void wake_catch_up();
  [[nodiscard]] Figures stats();
  [[nodiscard]] Hub& hub() { return hub_; }

 private:
  web::Server& server(std::int64_t id);
  void require_unsealed() const;
  void await_end(Clock::time_point write_deadline);
  [[nodiscard]] std::optional<std::string> problem();

  asio::io_context& io_;
  const Settings& settings_;
  Hub& hub_;
  const web::Guard& guard_;
  Log& log_;
  std::optional<Source> source_;
  Crew crew_;
  const web::Health health_{.problem = [this] { return problem(); },
                            .stats = [this] { return stats(); }};
  web::Peers relayed_;
  std::map<std::int64_t, std::shared_ptr<web::Relay>> relays_;
  std::map<std::int64_t, std::shared_ptr<web::Server>> servers_;
  int servers_closing_ = 0;
  Timer timer_;
  bool sealed_ = false;
};

}  // namespace fanhub
