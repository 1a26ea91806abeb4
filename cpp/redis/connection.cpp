#include "redis/connection.hpp"

#include <algorithm>
#include <utility>

#include "redis/cluster/cluster.hpp"
#include "redis/discovery_cache.hpp"
#include "redis/hello.hpp"
#include "redis/sentinels.hpp"

namespace fanhub::redis {

Connection::Connection(const Executor& executor, Address address)
    : executor_(executor),
      address_(std::move(address)),
      probe_(std::make_unique<NodeProbe>(executor, address_)) {
  if (address_.sentinel) {
    sentinels_ = std::make_unique<Sentinels>(executor, address_, *address_.sentinel);
  }
}

Connection::~Connection() = default;

void Connection::send(Request request) {
  if (cluster_) {
    cluster_->send(std::move(request));
  } else if (link_ && !link_->ended()) {
    link_->send(std::move(request));
  } else {
    waiting_.push_back(std::move(request));
    if (waiting_.size() == 1) locate();
  }
}

void Connection::close() {
  const Unanswered closed(Fault::closed, "the hub is closed");
  probe_->stop();
  if (sentinels_) sentinels_->stop();
  fail_waiting(closed);
  if (cluster_) cluster_->fail(closed);
  if (link_) link_->end(closed);
}

bool Connection::idle() const {
  return waiting_.empty() && (!link_ || link_->idle()) && (!cluster_ || cluster_->idle());
}

std::uint64_t Connection::link_number() const {
  return links_ + (cluster_ ? cluster_->changes() : 0);
}

std::vector<Slot> Connection::master_slots() const {
  return cluster_ ? cluster_->first_slots() : std::vector<Slot>{0};
}

void Connection::locate() {
  if (sentinels_) {
    ask_sentinels({}, std::nullopt);
  } else {
    greet(address_.discovery_cache->nodes(address_.nodes),
          [this](const Error& error) { fail_waiting(error); });
  }
}

void Connection::ask_sentinels(const std::vector<Node>& refuted, const std::optional<Error>& why) {
  const auto on_named = [this, refuted, why](const Node& master) {
    if (why && std::ranges::find(refuted, master) != refuted.end()) throw Error(*why);
    std::vector<Node> tried = refuted;
    tried.push_back(master);
    greet({master}, [this, tried, why](const Error& error) {
      sentinels_->demote();
      // A start has only one attempt. Later ones are repeated, and then begin with another
      // Sentinel.
      if (links_ == 0 && tried.size() < address_.nodes.size()) {
        ask_sentinels(tried, why.value_or(error));
      } else {
        fail_waiting(error);
      }
    });
  };
  sentinels_->find(on_named,
                   [this, why](const Error& error) { fail_waiting(why.value_or(error)); });
}

void Connection::greet(std::vector<Node> nodes, std::function<void(const Error&)> on_error) {
  probe_->ask(std::move(nodes),
              {.command = {"HELLO", "2"},
               .on_reply = [this](ReplyReader reply, const Node& node) { on_hello(reply, node); },
               .on_error = std::move(on_error)});
}

void Connection::on_hello(ReplyReader reply, const Node& node) {
  const HelloReply hello = read_hello(reply);
  const std::string it = "Redis at " + node.name();
  if (hello.mode == "sentinel") {
    throw Error(Fault::connection, it + " is a Sentinel; write redis+sentinel://host:port/name");
  }
  if (sentinels_ && hello.role != "master") {
    throw Error(Fault::connection, it + ", which Sentinel named, is not a master");
  }
  if (hello.mode == "cluster") {
    probe_->stop();
    cluster_ = std::make_unique<Cluster>(executor_, address_);
  } else if (!sentinels_ && node != address_.nodes.front()) {
    // It may be a replica, which would refuse every write.
    throw Error(Fault::connection, it + " cannot stand in, as it is not in a Cluster");
  } else {
    link_ = probe_->take_link();
    ++links_;
    if (sentinels_) sentinels_->watch([this](const Node& master) { on_master(master); });
  }
  for (Request& request : std::exchange(waiting_, {})) send(std::move(request));
}

void Connection::on_master(const Node& master) {
  if (master == link_->node()) return;
  link_->end(Unanswered(Fault::connection, "Sentinel has replaced Redis at " +
                                               link_->node().name() + " with " + master.name()));
}

void Connection::fail_waiting(const Error& error) {
  for (const Request& request : std::exchange(waiting_, {})) request.on_error(error);
}

}  // namespace fanhub::redis
