#include "sync/notifier.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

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

LoopNotifier::LoopNotifier() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

LoopNotifier::~LoopNotifier() { ::close(descriptor_); }

void LoopNotifier::notify(Token token) {
  std::unique_lock lock(mutex_);
  tokens_.push_back(token);
  const bool first = tokens_.size() == 1;
  lock.unlock();
  if (first) eventfd_write(descriptor_, 1);
}

std::vector<Token> LoopNotifier::take() {
  // Reset first: a notification that follows is then either taken below or leaves the descriptor
  // readable.
  eventfd_t rings = 0;
  eventfd_read(descriptor_, &rings);
  const std::scoped_lock lock(mutex_);
  return std::exchange(tokens_, {});
}

}  // namespace fanhub
