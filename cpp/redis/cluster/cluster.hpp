#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "redis/cluster/cluster_request.hpp"
#include "redis/cluster/sequencer.hpp"
#include "redis/cluster/slots.hpp"
#include "redis/node_probe.hpp"

namespace fanhub::redis {

/// Sends each command to the node that has its key, over one link for each node, and follows
/// redirections. Only what was refused, or never left, is sent again. The commands for one key are
/// carried out in order, unless its slot leaves a node and returns while they are on their way.
/// Those of `ordered` requests are in order even then.
class Cluster {
 public:
  Cluster(const Executor& executor, const Address& address);

  void send(Request request);
  /// Fails whatever waits, and closes the links.
  void fail(const Error& error);
  [[nodiscard]] bool idle() const { return queues_.empty(); }
  /// Counts the links that have been opened, and the requests that have failed on one.
  [[nodiscard]] std::uint64_t changes() const { return changes_; }
  /// As in SlotMap. Empty until a request has been answered.
  [[nodiscard]] std::vector<Slot> first_slots() const {
    return map_ ? map_->first_slots() : std::vector<Slot>();
  }

 private:
  /// Those of a cluster request's units that are for one slot, and go to one node.
  struct Part {
    std::shared_ptr<ClusterRequest> cluster_request;
    std::vector<std::size_t> units{};
    std::optional<Redirection> redirection{};
    int hops = 0;
    /// It has once found its node unreachable.
    bool rerouted = false;
    std::shared_ptr<Timer> pause{};
  };

  /// One slot's unanswered parts. All that are in flight are at one node, so none can overtake.
  struct SlotQueue {
    Node node;
    std::size_t in_flight = 0;
    /// Those in flight have been sent on from elsewhere, and newer ones must not join them.
    bool detour = false;
    std::deque<Part> redirected;
    std::deque<Part> waiting;
  };

  void route(Request request);
  void advance(Slot slot);
  void advance_all();
  [[nodiscard]] bool may_send(const SlotQueue& queue, const Part& part, const Node& node) const;
  /// Whether the part has had the pause that its hops call for. The first call starts that.
  bool has_paused(Slot slot, Part& part);
  void dispatch(Slot slot, Part part, const Node& node);
  void receive(Slot slot, const Part& part, const Node& sender, ReplyReader replies);
  void lose(Slot slot, const Part& part, const Node& node, const Error& error);
  void redirect(Slot slot, const Part& from, std::size_t unit, const Redirection& redirection);
  [[nodiscard]] bool linked(const Node& node) const;
  void refresh();
  void fail_unsent(const Error& error);

  Executor executor_;
  Address address_;
  NodeProbe probe_;
  Sequencer sequencer_;
  std::optional<SlotMap> map_;
  /// A node has failed since the map was read, so it may have been replaced.
  bool stale_ = false;
  std::map<std::string, Link> links_;
  std::map<Slot, SlotQueue> queues_;
  std::uint64_t changes_ = 0;
};

}  // namespace fanhub::redis
