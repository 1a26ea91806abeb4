#include "protocol/options.hpp"

namespace fanhub {

SubscriptionSpec SubscriptionOptions::resolve(const HubSettings& hub) const {
  SubscriptionSpec spec;
  spec.feed_key.latest = latest;
  spec.snapshot = snapshot;
  spec.interrupted = hub.streams.empty() && since == position_text({}, {});
  if (!since.empty() && !spec.interrupted) spec.since = hub.parse_start(since);
  hub.validate(spec);
  return spec;
}

}  // namespace fanhub
