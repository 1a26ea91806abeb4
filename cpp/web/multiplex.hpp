#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/asio.hpp"
#include "web/conversation.hpp"
#include "web/fallible.hpp"
#include "web/health.hpp"
#include "web/selection.hpp"

namespace fanhub::web {

/// The `/ws` protocol for one client, whatever carries its messages. Events go through the lanes.
class Multiplex : public std::enable_shared_from_this<Multiplex> {
 public:
  /// Owns the multiplex.
  class Host : public virtual Fallible {
   public:
    /// Sends messages ahead of the events that wait.
    virtual void say(std::span<const std::string> messages) = 0;
    /// Whether earlier messages are still unsent.
    virtual bool backed_up() = 0;
    virtual void close(const Goodbye& goodbye) = 0;
  };
  struct Parts {
    Host& host;
    Hub& hub;
    Lanes& lanes;
    const Health& health;
    Executor executor;
  };

  Multiplex(const Parts& parts, Terms terms, Format format);

  void hear(const Message& message);
  /// Something has been sent, or is to be. This alone may be called in the middle of a batch.
  void on_progress();
  void tick(Clock::time_point now, Seconds position_interval);

 private:
  [[nodiscard]] bool admit(std::size_t bytes);
  void schedule(Seconds delay);
  /// Returns false if no lane has a gap next.
  bool report_gap();
  void work();
  [[nodiscard]] bool may_answer();
  void subscribe(const Request& request);
  void unsubscribe(const Request& request);
  void refuse(const Request& request, const std::string& why);
  void close_for_topics();
  void report_status();

  Parts parts_;
  Limits limits_;
  Selection selection_;
  std::list<Request> requests_;
  std::size_t queued_bytes_ = 0;
  double credit_;
  Clock::time_point credited_at_ = Clock::now();
  Clock::time_point worked_at_;
  /// Runs through this serial may hold topics that the client has dropped.
  std::uint64_t stale_through_ = 0;
  Timer timer_;
  bool scheduled_ = false;
  bool reporting_ = false;
};

}  // namespace fanhub::web
