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
  Listeners(const Settings& settings, Servers& servers) : settings_(settings), servers_(servers) {}

  /// Throws for an id that is in use here, or when there is no room.
  void add(Order order);
  void cancel(const Order& order);
  /// Withdraws every request. Those that no reply reaches first fail with Fault::closed.
  void close();
  void expire(Time now);

  void on_result(const std::string& id, const Result& result);
  void on_change(const std::string& id);
  /// `in_the_way` says that the flag was not set, because there is one already.
  void on_flag(const Order& order, bool in_the_way);
  void on_connected();
  /// The session is gone, with its nodes and calls. Requests that were armed fail with `error`.
  /// The others fail with `unarmed` if it is given, and otherwise wait for the next session.
  void on_session_end(const Error& error, const std::optional<Error>& unarmed);

  [[nodiscard]] std::optional<Time> next_deadline() const;
  /// No request is left, nor any node to remove.
  [[nodiscard]] bool idle() const { return requests_.empty(); }
  void report(Figures& figures) const;

 private:
  enum class Stage : std::uint8_t { creating, waiting, clearing };
  enum class Motive : std::uint8_t { none, timeout, cancel, close };
  enum class Flag : std::uint8_t { none, asked, in_the_way, settled };
  struct Request;
  using Deadlines = std::multimap<Time, Request*>;

  /// Has at most one call under way.
  struct Request {
    Order order;
    std::optional<Deadlines::iterator> timer;
    /// The same id again, which must wait until this one's node has gone.
    std::unique_ptr<Order> successor;
    Stage stage = Stage::creating;
    /// Why it is to be withdrawn.
    Motive motive = Motive::none;
    Flag flag = Flag::none;
    bool busy = false;
    /// The node must be read before anything else is done.
    bool stale = false;
    bool watched = false;
    /// A creation was lost, so an existing node may be ours.
    bool doubtful = false;
    int roots_made = 0;
  };

  void begin(Order order);
  void withdraw(Request& request, Motive motive);
  void advance(Request& request);
  // Each returns whether the request is finished with.
  bool after_creating(Request& request, const Result& result);
  bool after_waiting(Request& request, const Result& result);
  static bool after_clearing(const Result& result);

  void raise_flag(Request& request, bool replace);
  void arm(Request& request);
  void end_withdrawn(Request& request);
  void fail(Request& request, const Error& error);
  void retire(Request& request);
  void remove(Request& request);
  void drop_successor(Request& request, const Error& error);
  [[nodiscard]] std::string path_of(const Request& request) const;
  [[nodiscard]] std::size_t weight_of(const std::string& id) const;

  const Settings& settings_;
  Servers& servers_;
  std::unordered_map<std::string, Request> requests_;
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
