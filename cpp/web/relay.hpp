#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "web/multiplex.hpp"
#include "web/peers.hpp"

namespace fanhub::web {

/// A client of the `/ws` protocol whose socket another server keeps. The application passes on what
/// the client says, and pulls what is to be sent.
class Relay final : public Peer,
                    public Outlet,
                    public Multiplex::Host,
                    public std::enable_shared_from_this<Relay> {
 public:
  Relay(const Executor& executor, Terms terms, Hub& hub, const Health& health, Peers& peers);

  void hear(const Message& message);
  /// The answer is the next messages, or at the end the `code` and `reason` to close with.
  void pull(const Promise& promise);
  /// Ends the subscriptions. The relay must not be let go without this.
  void leave() { lanes_.leave(); }

  void tick(Clock::time_point now) override { multiplex_->tick(now, timeouts_.position); }
  void shut_down() override { close(Goodbye::shutdown()); }
  void abort() override { shut_down(); }

 private:
  std::shared_ptr<void> keep_alive() override { return shared_from_this(); }
  bool offer(Lane& lane, std::span<const Slice> slices) override;
  void wake() override;
  void drop() override {}
  void end(Ending /*why*/) override { shut_down(); }

  void say(std::span<const std::string> messages) override;
  bool backed_up() override { return goodbye_ || !messages_.empty(); }
  void close(const Goodbye& goodbye) override;

  void take_events();

  const Timeouts timeouts_;
  Lanes lanes_;
  std::shared_ptr<Multiplex> multiplex_;
  std::vector<std::string> messages_;
  Promise puller_;
  std::optional<Goodbye> goodbye_;
};

}  // namespace fanhub::web
