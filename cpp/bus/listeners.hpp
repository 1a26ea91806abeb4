#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "bus/calls.hpp"
#include "bus/settings.hpp"

namespace fanhub::bus {

/// The life of each request, from its node's creation to its removal. No I/O and no clock.
///
/// Only ZooKeeper's answer ends a request whose node exists: whoever first changes the node at
/// version 0, a publisher or our own withdrawal, has won.
class Listeners {
 public:
  Listeners(const Settings& settings, Backend& backend) : settings_(settings), backend_(backend) {}

  /// Throws for an id that is in use here, or when there is no room.
  void add(PendingReply pending);
  void cancel(const PendingReply& pending);
  /// Withdraws every request. Those that no reply reaches first fail with Fault::closed.
  void close();
  void expire(Time now);

  void on_result(const std::string& id, const Result& result);
  void on_change(const std::string& id);
  /// `in_the_way` says that the flag was not set, because there is one already.
  void on_flag(const PendingReply& pending, bool in_the_way);
  void on_connected();
  /// The session is gone, with its nodes and calls. Requests that were armed fail with `error`.
  /// The others fail with `unarmed` if it is given, and otherwise wait for the next session.
  void on_session_end(const Error& error, const std::optional<Error>& unarmed);

  [[nodiscard]] std::optional<Time> next_deadline() const;
  /// No request is left, nor any node to remove.
  [[nodiscard]] bool idle() const { return requests_.empty(); }
  void report(Stats& stats) const;

 private:
  enum class Stage : std::uint8_t { creating, waiting, clearing };
  enum class WithdrawReason : std::uint8_t { none, timeout, cancel, close };
  enum class Flag : std::uint8_t { none, asked, in_the_way, settled };
  struct Listener;
  using Deadlines = std::multimap<Time, Listener*>;

  /// Has at most one call under way.
  struct Listener {
    PendingReply pending;
    std::optional<Deadlines::iterator> timer;
    /// The same id again, which must wait until this one's node has gone.
    std::unique_ptr<PendingReply> successor;
    Stage stage = Stage::creating;
    /// Why it is to be withdrawn.
    WithdrawReason withdraw_reason = WithdrawReason::none;
    Flag flag = Flag::none;
    bool busy = false;
    /// The node must be read before anything else is done.
    bool stale = false;
    bool watched = false;
    /// A creation was lost, so an existing node may be ours.
    bool doubtful = false;
    int roots_made = 0;
  };

  void begin(PendingReply pending);
  void withdraw(Listener& request, WithdrawReason withdraw_reason);
  void advance(Listener& request);
  // Each returns whether the request is finished with.
  bool after_creating(Listener& request, const Result& result);
  bool after_waiting(Listener& request, const Result& result);
  static bool after_clearing(const Result& result);

  void raise_flag(Listener& request, bool replace);
  void arm(Listener& request);
  void end_withdrawn(Listener& request);
  void fail(Listener& request, const Error& error);
  void retire(Listener& request);
  void remove(Listener& request);
  void drop_successor(Listener& request, const Error& error);
  [[nodiscard]] std::string path_of(const Listener& request) const;
  [[nodiscard]] std::size_t weight_of(const std::string& id) const;

  const Settings& settings_;
  Backend& backend_;
  std::unordered_map<std::string, Listener> requests_;
  Deadlines deadlines_;
  std::size_t pending_ = 0;
  std::size_t weight_ = 0;
  bool root_denied_ = false;
  std::int64_t replies_ = 0;
  std::int64_t timeouts_ = 0;
  std::int64_t cancelled_ = 0;
  std::int64_t failed_ = 0;
};

}  // namespace fanhub::bus
