#include "redis/cluster/sequencer.hpp"

#include <algorithm>
#include <utility>

namespace fanhub::redis {
namespace {

// Redis holds a transaction in memory, and serves nobody else while it carries one out.
constexpr std::size_t most_commands = 1000;
constexpr std::size_t most_bytes = std::size_t{4} << 20;

/// Whether the error says that the command is barred, as opposed to failing for now.
bool is_barred(std::string_view error) {
  return error.contains("NOPERM") || error.starts_with("ERR unknown");
}

bool is_redirection(std::optional<ReplyReader> reply) {
  const auto error = reply ? reply->error() : std::nullopt;
  return error && read_redirection(*error, {});
}

}  // namespace

void Sequencer::send(Request request) {
  const auto cluster_request = std::make_shared<ClusterRequest>(std::move(request));
  std::vector<std::string> new_keys;
  for (std::size_t unit = 0; unit < cluster_request->units().size(); ++unit) {
    const std::string_view key = cluster_request->units()[unit].key;
    auto queue = queues_.find(key);
    if (queue == queues_.end()) queue = queues_.try_emplace(new_keys.emplace_back(key)).first;
    queue->second.commands.push_back({.cluster_request = cluster_request, .unit = unit});
  }
  for (const std::string& key : new_keys) advance(key);
}

void Sequencer::advance(const std::string& key) {
  KeyQueue& queue = queues_.at(key);
  if (queue.commands.empty()) {
    queues_.erase(key);
    return;
  }
  const bool wrapped = queue.commands.size() > 1 && transactions_ != Transactions::refused;
  const std::size_t count = queue.in_flight = batch_size(queue);
  Request request;
  request.ordered = true;
  if (wrapped) request.commands.add({"MULTI"});
  for (std::size_t i = 0; i < count; ++i)
    request.commands.add_written(queue.commands[i].bytes(), 1);
  if (wrapped) request.commands.add({"EXEC"});
  request.on_replies = [this, key, wrapped, count](ReplyReader replies) {
    settle(key, wrapped ? read_transaction(replies, count) : Answers{replies});
  };
  request.on_error = [this, key](const Error& error) { fail(key, error); };
  send_(std::move(request));
}

std::size_t Sequencer::batch_size(const KeyQueue& queue) const {
  // Behind a MULTI that is refused, commands are an ordinary pipeline. So the first has only one.
  if (transactions_ != Transactions::allowed) return 1;
  std::size_t count = 1;
  std::size_t bytes = queue.commands.front().bytes().size();
  for (; count < std::min(queue.commands.size(), most_commands); ++count) {
    bytes += queue.commands[count].bytes().size();
    if (bytes > most_bytes) break;
  }
  return count;
}

Sequencer::Answers Sequencer::read_transaction(ReplyReader replies, std::size_t count) {
  Answers answers(count);
  const auto take_each = [&] {
    for (auto& answer : answers) {
      answer = replies;
      replies.skip();
    }
  };
  if (const auto error = replies.error()) {
    take_each();
    if (is_barred(*error)) {
      transactions_ = Transactions::refused;
      // Only those may go again that no other has overtaken.
      for (std::size_t i = count; i > 0 && is_redirection(answers[i - 1]); --i)
        answers[i - 1].reset();
    }
    return answers;
  }
  replies.skip();
  bool any_refused = false;
  for (auto& answer : answers) {
    if (replies.at(Replies::Type::error)) answer = replies;
    any_refused = any_refused || answer;
    replies.skip();
  }
  // A command that is refused aborts the others, which may be other callers'. They go again.
  if (any_refused) return answers;

  const ReplyReader future = replies;
  if (const auto error = replies.error()) {
    if (is_barred(*error)) {
      transactions_ = Transactions::refused;
    } else {
      std::ranges::fill(answers, future);
    }
    return answers;
  }
  if (replies.array() != count) {
    throw Unanswered(Fault::redis, "Redis sent a reply of an unexpected shape");
  }
  if (transactions_ == Transactions::untried) transactions_ = Transactions::allowed;
  take_each();
  return answers;
}

void Sequencer::settle(const std::string& key, const Answers& answers) {
  std::deque<Command>& commands = queues_.at(key).commands;
  const auto end = commands.begin() + std::ssize(answers);
  const std::vector<Command> sent(std::make_move_iterator(commands.begin()),
                                  std::make_move_iterator(end));
  commands.erase(commands.begin(), end);
  for (std::size_t i = sent.size(); i-- > 0;) {
    if (!answers[i]) commands.push_front(sent[i]);
  }
  // The queue is put in order first, since the requests' callbacks may send more or close.
  advance(key);
  for (std::size_t i = 0; i < sent.size(); ++i) {
    if (const auto& answer = answers[i]) sent[i].cluster_request->answer(sent[i].unit, *answer);
  }
}

void Sequencer::fail(const std::string& key, const Error& error) {
  const KeyQueue queue = std::move(queues_.at(key));
  queues_.erase(key);
  const Error unsent(error.fault(), error.what());
  for (std::size_t i = 0; i < queue.commands.size(); ++i) {
    queue.commands[i].cluster_request->fail(1, i < queue.in_flight ? error : unsent);
  }
}

}  // namespace fanhub::redis
