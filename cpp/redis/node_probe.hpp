#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "redis/link.hpp"

namespace fanhub::redis {

/// Puts one question to one node after another, until one has an answer that will do.
class NodeProbe {
 public:
  struct Question {
    std::vector<std::string> command;
    /// Throws an Error to pass on to the next node. After that point it may ask anew.
    std::function<void(ReplyReader reply, const Node& node)> on_reply;
    /// No node would do.
    std::function<void(const Error& error)> on_error;
  };

  NodeProbe(const Executor& executor, Address address);

  /// Starts with the node that answered last, if that link is still here.
  void ask(std::vector<Node> nodes, Question question);
  /// Asks the nodes that the address names or is known to have.
  void ask(Question question);
  [[nodiscard]] bool busy() const { return question_ != nullptr; }
  /// The link to the node that answered.
  std::unique_ptr<Link> take_link() { return std::move(link_); }
  /// Has the node that answered last asked last from now on.
  void demote();
  /// Drops the question, with no call back, and the link.
  void stop();

 private:
  void ask_next();
  void pass_over(const Error& error);

  Executor executor_;
  Address address_;
  std::unique_ptr<Link> link_;
  std::shared_ptr<Question> question_;
  std::vector<Node> nodes_;
  std::size_t next_ = 0;
  std::optional<Error> problems_;
};

}  // namespace fanhub::redis
