#include "redis/credential_requests.hpp"

#include <utility>

namespace fanhub::redis {
namespace {

constexpr const char* after_closing = "its owner is closed";

}  // namespace

void CredentialRequest::answer(Answer given) {
  const std::scoped_lock lock(mutex_);
  if (const auto on_answer = std::exchange(on_answer_, nullptr)) on_answer(std::move(given));
}

void CredentialRequest::withdraw() {
  const std::scoped_lock lock(mutex_);
  on_answer_ = nullptr;
}

void CredentialRequests::add(std::shared_ptr<CredentialRequest> request) {
  Lock held = lock();
  if (closed_) {
    request->answer(after_closing);
    return;
  }
  requests_.push_back(std::move(request));
  wake_waiters(std::move(held));
}

std::shared_ptr<CredentialRequest> CredentialRequests::take() {
  const Lock held = lock();
  if (requests_.empty()) return nullptr;
  std::shared_ptr<CredentialRequest> request = std::move(requests_.front());
  requests_.pop_front();
  return request;
}

void CredentialRequests::close() {
  Lock held = lock();
  closed_ = true;
  for (const auto& request : std::exchange(requests_, {})) request->answer(after_closing);
  wake_waiters(std::move(held));
}

}  // namespace fanhub::redis
