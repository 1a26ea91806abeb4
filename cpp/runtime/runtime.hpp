#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "base/outcome.hpp"
#include "hub/inbox.hpp"
#include "hub/mailbox.hpp"
#include "runtime/composer.hpp"
#include "runtime/settings.hpp"
#include "runtime/work.hpp"
#include "web/site.hpp"
#include "web/upgrade.hpp"

namespace fanhub {

class Bookmark;
class Crew;

/// A hub's I/O thread, and the one entrance to it. Every call is thread-safe, returns without
/// waiting, and takes effect in the order of the calls.
class Runtime {
 public:
  using Answer = std::shared_ptr<Outcome>;

  Runtime(Settings settings, std::shared_ptr<Log> log);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  /// Closes, without waiting for the thread.
  ~Runtime();

  /// Fixes the hub's place in its streams. Who subscribes between this and `start` misses nothing.
  Answer open();
  Answer start();
  /// Stops reading, ends every subscription and closes the servers. Publishing still works.
  Answer seal();
  void close();
  /// Answered when everything has been released and the thread is ending.
  [[nodiscard]] Answer stopped() const;
  /// Throws the cause if an exception has ended the thread. Every answer then fails with it too.
  void throw_if_failed() const;

  Answer subscribe(const std::shared_ptr<Mailbox>& mailbox, Subscription subscription);
  /// Answered once the retained records are loaded, and snapshots have been delivered.
  Answer await_warm();
  Answer unsubscribe(const std::shared_ptr<Mailbox>& mailbox);
  /// The answer is whether there was such a subscription.
  Answer unsubscribe(std::string name);
  /// The answer is a position's text.
  Answer position(const std::shared_ptr<Mailbox>& mailbox);
  [[nodiscard]] std::size_t reach(std::string_view topic, std::string_view sender) const;

  /// The answer is the list of ids.
  Answer publish(redis::Commands commands);
  /// The caller should first wait for room in `inbox()`.
  void dispatch(const Parcel& parcel);
  [[nodiscard]] std::shared_ptr<Inbox> inbox() const;
  /// Answered when every earlier call has taken effect.
  Answer sync();

  /// Serves a listening socket. `id` is the caller's name for the server.
  Answer listen(std::int64_t id, Descriptor socket, web::Site site);
  /// Answers one of the site's petitions. With no grant, the request is refused.
  void admit(std::int64_t id, std::int64_t petition, std::optional<web::Grant> grant);
  Answer close_server(std::int64_t id);
  /// Takes over a socket whose handshake another server has read. The answer comes once it is
  /// subscribed. `server` names the sockets that `close_server` closes together.
  Answer adopt(std::int64_t server, Descriptor socket, web::Upgrade upgrade);
  /// Acts on an adopted socket. If that has gone, the answer is an error.
  Answer control(const std::shared_ptr<web::Conversation>& conversation,
                 std::function<void(web::Controls&, const Promise&)> action);
  /// As in web::Relay. `id` is the caller's name for it.
  Answer open_relay(std::int64_t id, web::Terms terms);
  Answer tell_relay(std::int64_t id, web::Message message);
  Answer pull_relay(std::int64_t id);
  void close_relay(std::int64_t id);
  /// As in web::Guard.
  [[nodiscard]] std::optional<std::string> check_origin(std::string_view origin,
                                                        std::string_view host) const;

  /// Starts a worker or a pipe, and is answered once its group exists. `id` is the caller's name.
  Answer hire(std::int64_t id, Work work);
  Answer stop_reading(std::int64_t id);
  /// As Crew::dismiss.
  Answer dismiss(std::int64_t id);
  Answer work_stats(std::int64_t id);
  /// Acts on the workers and pipes.
  Answer with_crew(std::function<void(Crew&, const Promise&)> action);
  /// Acts on the bookmark. If the hub has no group, the answer comes with nothing done.
  Answer with_bookmark(std::function<void(Bookmark&, const Promise&)> action);

  Answer stats();

  [[nodiscard]] const Settings& settings() const;

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace fanhub
