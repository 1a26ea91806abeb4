#include "redis/cluster/cluster.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "redis/discovery_cache.hpp"

namespace fanhub::redis {
namespace {

// While a slot changes hands, two nodes can point at each other for a moment. After the first few
// hops each has a pause before it, which gives the nodes about four seconds to agree.
constexpr int quick_hops = 5;
constexpr int most_hops = 200;
constexpr std::chrono::milliseconds hop_pause(20);

/// What the replies to one unit say about the Cluster.
struct UnitReply {
  std::optional<Redirection> redirection;
  bool down = false;
  /// Its MULTI was refused, so each of its commands was carried out or redirected on its own.
  bool split = false;
};

UnitReply read_unit_reply(ReplyReader& replies, const Unit& unit, const Node& sender) {
  UnitReply reply;
  reply.split = unit.commands > 1 && replies.at(Replies::Type::error);
  for (std::size_t i = 0; i < unit.commands; ++i) {
    const auto error = replies.error();
    if (!error) {
      replies.skip();
    } else if (!reply.redirection) {
      reply.redirection = read_redirection(*error, sender);
      reply.down = reply.down || error->starts_with("CLUSTERDOWN");
    }
  }
  return reply;
}

}  // namespace

Cluster::Cluster(const Executor& executor, const Address& address)
    : executor_(executor),
      address_(address),
      probe_(executor, address),
      sequencer_([this](Request request) { route(std::move(request)); }) {}

void Cluster::send(Request request) {
  if (request.ordered) {
    sequencer_.send(std::move(request));
  } else {
    route(std::move(request));
  }
}

void Cluster::route(Request request) {
  const auto cluster_request = std::make_shared<ClusterRequest>(std::move(request));
  std::map<Slot, std::vector<std::size_t>> parts;
  for (std::size_t i = 0; i < cluster_request->units().size(); ++i) {
    parts[cluster_request->units()[i].slot].push_back(i);
  }
  for (auto& [slot, units] : parts) {
    queues_[slot].waiting.push_back(
        {.cluster_request = cluster_request, .units = std::move(units)});
    advance(slot);
  }
}

void Cluster::advance(Slot slot) {
  const auto found = queues_.find(slot);
  if (found == queues_.end()) return;
  SlotQueue& queue = found->second;
  if (queue.in_flight == 0) {
    queue.waiting.insert(queue.waiting.begin(), std::make_move_iterator(queue.redirected.begin()),
                         std::make_move_iterator(queue.redirected.end()));
    queue.redirected.clear();
  }
  while (!queue.waiting.empty()) {
    Part& part = queue.waiting.front();
    if (!map_ || (stale_ && !part.redirection && !linked(map_->owner(slot)))) {
      refresh();
      return;
    }
    const Node node = part.redirection ? part.redirection->node : map_->owner(slot);
    if (!may_send(queue, part, node) || !has_paused(slot, part)) return;
    queue.node = node;
    queue.detour = part.redirection.has_value();
    ++queue.in_flight;
    dispatch(slot, std::move(part), node);
    queue.waiting.pop_front();
  }
  if (queue.in_flight == 0) queues_.erase(found);
}

void Cluster::advance_all() {
  for (auto next = queues_.begin(); next != queues_.end();) advance((next++)->first);
}

bool Cluster::may_send(const SlotQueue& queue, const Part& part, const Node& node) const {
  return queue.in_flight == 0 || (queue.redirected.empty() && queue.node == node && linked(node) &&
                                  queue.detour == part.redirection.has_value());
}

bool Cluster::has_paused(Slot slot, Part& part) {
  if (part.hops <= quick_hops) return true;
  if (part.pause) return Clock::now() >= part.pause->expiry();
  part.pause = std::make_shared<Timer>(executor_);
  after(*part.pause, hop_pause, [this, slot, pause = std::weak_ptr(part.pause)] {
    if (!pause.expired()) advance(slot);
  });
  return false;
}

bool Cluster::linked(const Node& node) const {
  const auto link = links_.find(node.name());
  return link != links_.end() && !link->second.ended();
}

void Cluster::dispatch(Slot slot, Part part, const Node& node) {
  if (!linked(node)) {
    links_.erase(node.name());
    ++changes_;
  }
  Link& link = links_.try_emplace(node.name(), executor_, address_, node).first->second;
  Request request;
  for (const std::size_t index : part.units) {
    const Unit& unit = part.cluster_request->units()[index];
    if (part.redirection && !part.redirection->lasting) request.commands.add({"ASKING"});
    request.commands.add_written(unit.bytes, unit.commands);
    const Request::Blocking& blocking = part.cluster_request->blocking();
    if (index == 0 && blocking.commands > 0) request.note_blocking(blocking.time);
  }
  const auto sent = std::make_shared<Part>(std::move(part));
  request.on_replies = [this, slot, sent, node](ReplyReader replies) {
    receive(slot, *sent, node, replies);
  };
  request.on_error = [this, slot, sent, node](const Error& error) {
    lose(slot, *sent, node, error);
  };
  link.send(std::move(request));
}

void Cluster::lose(Slot slot, const Part& part, const Node& node, const Error& error) {
  stale_ = true;
  ++changes_;
  address_.discovery_cache->note_failure(node);
  SlotQueue& queue = queues_[slot];
  --queue.in_flight;
  // The node may have been replaced long ago, while nothing was sent to it.
  const bool unsent = dynamic_cast<const Unanswered*>(&error) == nullptr;
  const bool reroute = unsent && error.fault() == Fault::connection && !part.rerouted;
  if (reroute) {
    queue.redirected.push_back({.cluster_request = part.cluster_request,
                                .units = part.units,
                                .hops = part.hops,
                                .rerouted = true});
  }
  advance(slot);
  if (!reroute) part.cluster_request->fail(part.units.size(), error);
}

void Cluster::receive(Slot slot, const Part& part, const Node& sender, ReplyReader replies) {
  ClusterRequest& cluster_request = *part.cluster_request;
  const bool asked = part.redirection && !part.redirection->lasting;
  const ReplyReader all = replies;
  bool whole = !asked && part.units.size() == cluster_request.units().size();
  std::vector<std::pair<std::size_t, ReplyReader>> answers;
  std::optional<Error> problem;
  std::size_t given_up = 0;
  for (const std::size_t unit :
       whole && !all.has_error() ? std::span<const std::size_t>() : std::span(part.units)) {
    const auto refused = asked ? replies.error() : std::nullopt;
    if (asked && !refused) replies.skip();
    const ReplyReader answer = replies;
    const UnitReply reply = read_unit_reply(replies, cluster_request.units()[unit], sender);
    if (reply.down) {
      // The node may be the one that is cut off.
      address_.discovery_cache->note_failure(sender);
      refresh();
    }
    // Sending split writes again could repeat some, so the sequencer must sort them out.
    const bool answered = !reply.redirection || (reply.split && cluster_request.ordered());
    whole = whole && answered;
    if (answered) {
      answers.emplace_back(unit, answer);
    } else if (refused || part.hops >= most_hops) {
      ++given_up;
      problem = refused ? refusal(*refused)
                        : Error(Fault::redis, "the Cluster's nodes disagree on who has slot " +
                                                  std::to_string(slot));
    } else {
      redirect(slot, part, unit, *reply.redirection);
    }
  }

  // The queue is put in order first, since the request's callbacks may send more or close.
  --queues_[slot].in_flight;
  advance(slot);
  if (whole) {
    cluster_request.answer_all(all);
    return;
  }
  for (const auto& [unit, answer] : answers) cluster_request.answer(unit, answer);
  if (problem) cluster_request.fail(given_up, *problem);
}

void Cluster::redirect(Slot slot, const Part& from, std::size_t unit,
                       const Redirection& redirection) {
  if (redirection.lasting && map_) map_->assign(slot, redirection.node);
  std::deque<Part>& parts = queues_[slot].redirected;
  if (parts.empty() || parts.back().cluster_request != from.cluster_request ||
      parts.back().redirection != redirection) {
    parts.push_back({.cluster_request = from.cluster_request,
                     .redirection = redirection,
                     .hops = from.hops + 1});
  }
  parts.back().units.push_back(unit);
}

void Cluster::refresh() {
  if (probe_.busy()) return;
  const auto on_reply = [this](ReplyReader reply, const Node& sender) {
    SlotMap map;
    std::vector<Node> nodes = map.read(reply, sender);
    if (nodes.empty()) throw Error(Fault::redis, sender.name() + " is in a Cluster with no slots");
    address_.discovery_cache->learn(std::move(nodes));
    map_ = std::move(map);
    stale_ = false;
    probe_.stop();
    std::erase_if(links_, [](const auto& entry) { return entry.second.ended(); });
    advance_all();
  };
  probe_.ask({.command = {"CLUSTER", "SLOTS"},
              .on_reply = on_reply,
              .on_error = [this](const Error& error) { fail_unsent(error); }});
}

void Cluster::fail_unsent(const Error& error) {
  std::vector<Part> parts;
  for (auto& [slot, queue] : queues_) {
    std::ranges::move(std::exchange(queue.redirected, {}), std::back_inserter(parts));
    std::ranges::move(std::exchange(queue.waiting, {}), std::back_inserter(parts));
  }
  advance_all();
  for (const Part& part : parts) part.cluster_request->fail(part.units.size(), error);
}

void Cluster::fail(const Error& error) {
  probe_.stop();
  auto links = std::exchange(links_, {});
  fail_unsent(error);
  for (auto& [name, link] : links) link.end(error);
}

}  // namespace fanhub::redis
