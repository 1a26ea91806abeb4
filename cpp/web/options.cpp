#include "web/options.hpp"

namespace fanhub::web {

Subscription Options::resolve(const HubSettings& hub) const {
  Subscription subscription;
  subscription.interest.latest = latest;
  subscription.snapshot = snapshot;
  subscription.interrupted = hub.streams.empty() && since == position_text({}, {});
  if (!since.empty() && !subscription.interrupted) subscription.since = hub.parse_start(since);
  hub.validate(subscription);
  return subscription;
}

}  // namespace fanhub::web
