#include "hub/settings.hpp"

#include <chrono>

#include "base/error.hpp"

namespace fanhub {

Start HubSettings::parse_start(std::string_view since) const {
  using namespace std::chrono;
  const auto now = duration_cast<milliseconds>(system_clock::now().time_since_epoch());
  return parse_since(since, streams, static_cast<std::uint64_t>(now.count()));
}

void HubSettings::validate(const SubscriptionSpec& spec) const {
  if (!spec.snapshot) return;
  if (!retain) throw Error(Fault::invalid_value, "a snapshot needs a hub made with retain");
  if (!spec.since.empty()) {
    throw Error(Fault::invalid_value, "a snapshot starts from now, so it cannot go with since");
  }
}

}  // namespace fanhub
