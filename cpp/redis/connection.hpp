#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "os/asio.hpp"
#include "redis/address.hpp"
#include "redis/request.hpp"

namespace fanhub::redis {

class NodeProbe;
class Cluster;
class Link;
class Sentinels;

/// Pipelines requests to a server, to the master that Sentinels name, or to a Cluster's nodes. It
/// finds them and logs in whenever it has no link. Nothing is carried out twice: when a link breaks
/// or goes silent, all that wait on it fail.
///
/// On a Cluster, the keys of one command or transaction must share a slot, and order holds only
/// within a slot. It calls nothing back before `send` returns, or after it is destroyed.
class Connection {
 public:
  Connection(const Executor& executor, Address address);
  ~Connection();

  void send(Request request);
  /// Fails whatever waits.
  void close();
  [[nodiscard]] bool idle() const;
  /// Changes with each new link, so replies under one number are from the same server processes.
  [[nodiscard]] std::uint64_t link_number() const;
  /// Known once a request has been answered.
  [[nodiscard]] bool clustered() const { return cluster_ != nullptr; }
  /// For `Request::slot`: one for each master, of which the first is 0. Known at the same time.
  [[nodiscard]] std::vector<Slot> master_slots() const;

 private:
  void locate();
  /// `refuted` are those that other Sentinels have named in vain, and `why` is the first's fault.
  void ask_sentinels(const std::vector<Node>& refuted, const std::optional<Error>& why);
  void greet(std::vector<Node> nodes, std::function<void(const Error&)> on_error);
  void on_hello(ReplyReader reply, const Node& node);
  void on_master(const Node& master);
  void fail_waiting(const Error& error);

  Executor executor_;
  Address address_;
  std::unique_ptr<NodeProbe> probe_;
  std::unique_ptr<Sentinels> sentinels_;
  /// One of these is where requests go.
  std::unique_ptr<Link> link_;
  std::unique_ptr<Cluster> cluster_;
  /// Until there is somewhere.
  std::deque<Request> waiting_;
  std::uint64_t links_ = 0;
};

}  // namespace fanhub::redis
