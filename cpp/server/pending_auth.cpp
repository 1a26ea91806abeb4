#include "server/pending_auth.hpp"

#include <utility>

namespace fanhub {

void AuthRequests::add(AuthRequest auth_request) {
  Lock held = lock();
  const std::int64_t id = auth_request.id;
  waiting_.emplace(id, std::move(auth_request));
  wake_waiters(std::move(held));
}

void AuthRequests::withdraw(std::int64_t id) {
  const Lock held = lock();
  waiting_.erase(id);
}

std::optional<AuthRequest> AuthRequests::take() {
  const Lock held = lock();
  if (waiting_.empty()) return std::nullopt;
  return std::move(waiting_.extract(waiting_.begin()).mapped());
}

std::int64_t PendingAuth::ask(AuthRequest auth_request, OnAnswer on_answer) {
  auth_request.id = ++last_id_;
  waiting_.emplace(last_id_, std::move(on_answer));
  auth_requests_->add(std::move(auth_request));
  return last_id_;
}

void PendingAuth::answer(std::int64_t id, const std::optional<Grant>& grant) {
  if (const auto found = waiting_.extract(id)) found.mapped()(grant);
}

void PendingAuth::withdraw(std::int64_t id) {
  auth_requests_->withdraw(id);
  waiting_.erase(id);
}

}  // namespace fanhub
