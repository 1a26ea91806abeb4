#include "redis/node_probe.hpp"

#include <algorithm>
#include <utility>

#include "redis/discovery_cache.hpp"

namespace fanhub::redis {

NodeProbe::NodeProbe(const Executor& executor, Address address)
    : executor_(executor), address_(std::move(address)) {}

void NodeProbe::ask(Question question) {
  ask(address_.discovery_cache->nodes(address_.nodes), std::move(question));
}

void NodeProbe::ask(std::vector<Node> nodes, Question question) {
  question_ = std::make_shared<Question>(std::move(question));
  nodes_ = std::move(nodes);
  next_ = 0;
  problems_.reset();
  if (link_ && !link_->ended()) {
    std::ranges::stable_partition(nodes_,
                                  [this](const Node& node) { return node == link_->node(); });
  }
  ask_next();
}

void NodeProbe::stop() {
  question_.reset();
  link_.reset();
}

void NodeProbe::demote() {
  if (const auto link = take_link()) address_.discovery_cache->note_failure(link->node());
}

void NodeProbe::ask_next() {
  const Node& node = nodes_[next_++];
  if (!link_ || link_->ended() || link_->node() != node) {
    link_ = std::make_unique<Link>(executor_, address_, node);
  }
  Request request;
  const std::vector<std::string>& command = question_->command;
  request.commands.add(std::vector<std::string_view>(command.begin(), command.end()), {});
  request.on_replies = [this, node, question = question_](ReplyReader reply) {
    question_.reset();
    question->on_reply(reply, node);
  };
  request.on_error = [this, question = question_](const Error& error) {
    question_ = question;
    pass_over(error);
  };
  link_->send(std::move(request));
}

void NodeProbe::pass_over(const Error& error) {
  constexpr std::size_t most_named = 3;
  demote();
  // A plain Error, never Unanswered: nothing but the question has been sent.
  Error all = problems_.value_or(error);
  const bool refused = error.fault() == Fault::access;
  const bool is_news = !std::string_view(all.what()).contains(error.what());
  if (is_news && (next_ <= most_named || refused)) {
    all = Error(refused ? Fault::access : all.fault(),
                all.what() + ("; " + std::string(error.what())));
  }
  problems_ = all;
  if (next_ < nodes_.size()) {
    ask_next();
  } else {
    std::exchange(question_, nullptr)->on_error(all);
  }
}

}  // namespace fanhub::redis
