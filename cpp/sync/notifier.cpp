#include "sync/notifier.hpp"

#include <unistd.h>

#include <utility>

#include "os/system_calls.hpp"

namespace fanhub {

void PoolNotifier::notify(Token token) {
  std::unique_lock lock(mutex_);
  tokens_.push_back(token);
  const bool first = tokens_.size() == 1;
  lock.unlock();
  if (first) changed_.notify_one();
}

std::optional<Token> PoolNotifier::pop() {
  const std::scoped_lock lock(mutex_);
  if (tokens_.empty()) return std::nullopt;
  const Token token = tokens_.front();
  tokens_.pop_front();
  if (!tokens_.empty()) changed_.notify_one();
  return token;
}

bool PoolNotifier::wait(Seconds timeout) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, timeout, [this] { return closed_ || !tokens_.empty(); });
}

void PoolNotifier::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

LoopNotifier::LoopNotifier() : pipe_(open_pipe()) {}

LoopNotifier::~LoopNotifier() {
  for (const int end : pipe_) ::close(end);
}

void LoopNotifier::notify(Token token) {
  std::unique_lock lock(mutex_);
  tokens_.push_back(token);
  const bool first = tokens_.size() == 1;
  lock.unlock();
  if (first) std::ignore = ::write(pipe_[1], "", 1);
}

std::vector<Token> LoopNotifier::take() {
  // Reset first: a notification that follows is then either taken below or leaves the descriptor
  // readable.
  std::array<char, 64> bytes{};
  std::ignore = ::read(pipe_[0], bytes.data(), bytes.size());
  const std::scoped_lock lock(mutex_);
  return std::exchange(tokens_, {});
}

}  // namespace fanhub
