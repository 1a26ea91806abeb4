#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "groups/consumer_options.hpp"
#include "hub/inbox.hpp"
#include "hub/mailbox.hpp"
#include "os/descriptor.hpp"
#include "runtime/publish_encoder.hpp"
#include "runtime/settings.hpp"
#include "server/server_config.hpp"
#include "server/ws/upgrade.hpp"
#include "sync/future.hpp"
#include "sync/log.hpp"

namespace fanhub {

class Bookmark;
class Consumers;

/// A hub's I/O thread, and the one entrance to it. Every call is thread-safe, returns without
/// waiting, and takes effect in the order of the calls.
class Runtime {
 public:
  Runtime(Settings settings, std::shared_ptr<Log> log);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Closes, without waiting for the thread.
  ~Runtime();

  /// Fixes the hub's place in its streams. Who subscribes between this and `start` misses nothing.
  FuturePtr open();
  FuturePtr start();
  /// Stops reading, ends every subscription and closes the servers. Publishing still works.
  FuturePtr seal();
  void close();
  /// Answered when everything has been released and the thread is ending.
  [[nodiscard]] FuturePtr stopped() const;
  /// Throws the cause if an exception has ended the thread. Every answer then fails with it too.
  void throw_if_failed() const;

  FuturePtr subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec);
  /// Answered once the mailbox has been given its snapshot.
  FuturePtr await_snapshot(const std::shared_ptr<Mailbox>& mailbox);
  FuturePtr unsubscribe(const std::shared_ptr<Mailbox>& mailbox);
  /// The answer is whether there was such a subscription.
  FuturePtr unsubscribe(std::string name);
  /// The answer is a position's text.
  FuturePtr position(const std::shared_ptr<Mailbox>& mailbox);
  [[nodiscard]] std::size_t count_subscribers(std::string_view topic,
                                              std::string_view sender) const;

  /// The answer is the list of ids.
  FuturePtr publish(redis::Commands commands);
  /// The caller should first wait for room in `inbox()`.
  void dispatch(const LocalBatch& local_batch);
  [[nodiscard]] std::shared_ptr<Inbox> inbox() const;
  /// Answered when every earlier call has taken effect.
  FuturePtr sync();

  /// Serves a listening socket. `id` is the caller's name for the server.
  FuturePtr listen(std::int64_t id, Descriptor socket, ServerConfig config);
  /// Answers one of the site's auth requests. With no grant, the request is refused.
  void admit(std::int64_t id, std::int64_t auth_request, std::optional<Grant> grant);
  FuturePtr close_server(std::int64_t id);
  /// Takes over a socket whose handshake another server has read. The answer comes once it is
  /// subscribed. `server` names the sockets that `close_server` closes together.
  FuturePtr adopt(std::int64_t server, Descriptor socket, Upgrade upgrade);
  /// Acts on an adopted socket. If that has gone, the answer is an error.
  FuturePtr control(const std::shared_ptr<AppChannel>& app_channel,
                    std::function<void(AppControls&, const Promise&)> action);
  /// As in ProxiedSession. `id` is the caller's name for it.
  FuturePtr open_relay(std::int64_t id, ClientPolicy policy);
  FuturePtr tell_relay(std::int64_t id, Message message);
  FuturePtr pull_relay(std::int64_t id);
  void close_relay(std::int64_t id);
  /// As in OriginPolicy.
  [[nodiscard]] std::optional<std::string> check_origin(std::string_view origin,
                                                        std::string_view host) const;

  /// Starts a worker or a pipe, and is answered once its group exists. `id` is the caller's name.
  FuturePtr start_consumer(std::int64_t id, ConsumerOptions options);
  FuturePtr stop_reading(std::int64_t id);
  /// As Consumers::dismiss.
  FuturePtr stop_consumer(std::int64_t id);
  FuturePtr consumer_stats(std::int64_t id);
  /// Acts on the workers and pipes.
  FuturePtr with_consumers(std::function<void(Consumers&, const Promise&)> action);
  /// Acts on the bookmark. If the hub has no group, the answer comes with nothing done.
  FuturePtr with_bookmark(std::function<void(Bookmark&, const Promise&)> action);

  FuturePtr stats();

  [[nodiscard]] const Settings& settings() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace fanhub
