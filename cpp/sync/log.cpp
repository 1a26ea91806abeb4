#include "sync/log.hpp"

#include <utility>

namespace fanhub {
namespace {

constexpr auto window_length = std::chrono::seconds(30);
constexpr unsigned lines_per_window = 3;
constexpr std::size_t max_queued = 1000;

}  // namespace

std::optional<std::string> Log::admit(std::string_view kind) {
  const auto now = Clock::now();
  const Lock held = lock();
  auto found = windows_.find(kind);
  if (found == windows_.end()) found = windows_.emplace(kind, Window{.start = now}).first;
  Window& window = found->second;
  if (now - window.start >= window_length) window = {.start = now, .left_out = window.left_out};
  if (window.written == lines_per_window) {
    ++window.left_out;
    return std::nullopt;
  }
  ++window.written;
  const auto left_out = std::exchange(window.left_out, 0);
  return left_out == 0 ? "" : " (" + std::to_string(left_out) + " like this were not logged)";
}

void Log::push(Line line) {
  Lock held = lock();
  if (lines_.size() < max_queued) lines_.push_back(std::move(line));
  wake_waiters(std::move(held));
}

std::vector<Log::Line> Log::take() {
  const Lock held = lock();
  return std::exchange(lines_, {});
}

}  // namespace fanhub
