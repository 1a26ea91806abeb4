#include "bus/client_log.hpp"

#include <atomic>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

namespace fanhub::bus {
namespace {

struct Offers {
  ForkGuard fork_guard;
  std::mutex mutex;
  std::vector<const ClientLog*> logs;
};

/// Never freed, since the client's threads may write during exit. A forked child makes its own.
Offers& offers() {
  static std::atomic<Offers*> current;
  Offers* seen = current;
  if (seen != nullptr && seen->fork_guard.same_process()) return *seen;
  auto fresh = std::make_unique<Offers>();
  return current.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

}  // namespace

ClientLog::ClientLog(Log& log) : log_(log) {
  const std::scoped_lock lock(offers().mutex);
  offers().logs.push_back(this);
}

ClientLog::~ClientLog() {
  const std::scoped_lock lock(offers().mutex);
  std::erase(offers().logs, this);
}

void ClientLog::write(const char* message) noexcept {
  // TIME:PID(THREAD):ZOO_LEVEL@function@line: text
  std::string_view line = message;
  const bool error = line.contains(":ZOO_ERROR@");
  if (const auto text = line.find(": "); text != std::string_view::npos) {
    line.remove_prefix(text + 2);
  }
  const std::scoped_lock lock(offers().mutex);
  if (offers().logs.empty()) return;
  // Its errors are broken links, which the bus rides out, and its warnings are routine.
  offers().logs.back()->log_.write(error ? Level::warning : Level::info,
                                   error ? "client error" : "client warning",
                                   [line] { return "ZooKeeper client: " + std::string(line); });
}

}  // namespace fanhub::bus
