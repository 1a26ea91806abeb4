#include "stream/retry_deadline.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace fanhub::stream {
namespace {

constexpr std::chrono::seconds for_unreachable(10);
constexpr std::chrono::minutes for_temporary(5);

}  // namespace

bool is_temporary(const Error& error) {
  constexpr std::array<std::string_view, 5> refusals{"answered: BUSY ", "answered: LOADING ",
                                                     "answered: MASTERDOWN ", "answered: TRYAGAIN ",
                                                     "answered: CLUSTERDOWN "};
  const std::string_view message = error.what();
  return std::ranges::any_of(
      refusals, [message](std::string_view refusal) { return message.contains(refusal); });
}

std::optional<std::chrono::duration<double>> RetryDeadline::after(const Error& error) {
  const auto now = Clock::now();
  const bool temporary = is_temporary(error);
  if (temporary || !failing_since_) heard_at_ = now;
  const auto since = failing_since_.value_or(now);
  failing_since_ = since;
  if (!temporary && error.fault() != Fault::connection) return std::nullopt;
  if (now - since >= for_temporary || now - heard_at_ >= for_unreachable) return std::nullopt;
  return backoff_.next();
}

void RetryDeadline::reset() {
  failing_since_.reset();
  backoff_.reset();
}

}  // namespace fanhub::stream
