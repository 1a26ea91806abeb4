#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "redis/cluster/slots.hpp"
#include "redis/request.hpp"

namespace fanhub::redis {

/// A request on its way through a Cluster. Its units may be answered by different nodes and in
/// any order; the request hears once, when all are, as if from one server. No I/O.
class ClusterRequest {
 public:
  explicit ClusterRequest(Request request);
  ClusterRequest(const ClusterRequest&) = delete;
  ClusterRequest& operator=(const ClusterRequest&) = delete;

  [[nodiscard]] std::span<const Unit> units() const { return units_; }
  [[nodiscard]] const Request::Blocking& blocking() const { return request_.blocking; }
  [[nodiscard]] bool ordered() const { return request_.ordered; }

  /// Takes the replies to all units, in order. This is the usual way, and copies nothing.
  void answer_all(ReplyReader replies) const { request_.answer(replies); }
  /// Copies one unit's replies.
  void answer(std::size_t unit, ReplyReader replies);
  /// Gives up on this many units.
  void fail(std::size_t units, const Error& error);

 private:
  void settle(std::size_t units);

  Request request_;
  std::vector<Unit> units_;
  std::size_t unsettled_;
  Replies kept_;
  /// For each unit that has been answered, where in `kept_`.
  std::vector<ReplyReader> answers_;
  std::optional<Error> error_;
  bool maybe_done_ = false;
};

}  // namespace fanhub::redis
