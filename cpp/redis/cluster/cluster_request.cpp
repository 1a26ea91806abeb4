#include "redis/cluster/cluster_request.hpp"

#include <utility>

namespace fanhub::redis {

ClusterRequest::ClusterRequest(Request request)
    : request_(std::move(request)), units_(units_of(request_.commands)), unsettled_(units_.size()) {
  for (Unit& unit : units_) unit.slot = request_.slot.value_or(unit.slot);
}

void ClusterRequest::answer(std::size_t unit, ReplyReader replies) {
  answers_.resize(units_.size(), ReplyReader(kept_));
  answers_[unit] = ReplyReader::at_end_of(kept_);
  for (std::size_t i = 0; i < units_[unit].commands; ++i) replies.copy_to(kept_);
  maybe_done_ = true;
  settle(1);
}

void ClusterRequest::fail(std::size_t units, const Error& error) {
  if (!error_) error_ = error;
  maybe_done_ = maybe_done_ || dynamic_cast<const Unanswered*>(&error) != nullptr;
  settle(units);
}

void ClusterRequest::settle(std::size_t units) {
  unsettled_ -= units;
  if (unsettled_ > 0) return;
  if (error_ && maybe_done_) {
    request_.on_error(Unanswered(error_->fault(), error_->what()));
  } else if (error_) {
    request_.on_error(*error_);
  } else {
    Replies all;
    for (std::size_t unit = 0; unit < units_.size(); ++unit) {
      for (std::size_t i = 0; i < units_[unit].commands; ++i) answers_[unit].copy_to(all);
    }
    request_.answer(ReplyReader(all));
  }
}

}  // namespace fanhub::redis
