// The target of an HTTP request, then its Origin and Host, with '|' between them.

#include "base/error.hpp"
#include "base/text.hpp"
#include "cpp/fakes.hpp"
#include "fuzz/fuzz.hpp"
#include "protocol/request_target.hpp"
#include "server/origin_policy.hpp"

using namespace fanhub;

void fuzz(std::string_view input) {
  const std::string_view text = take_until(input, '|');
  const std::string_view origin = take_until(input, '|');
  Log log;
  const OriginPolicy origin_policy({}, {}, log);
  require(origin_policy.check_origin(origin, input) || origin.starts_with("http"));
  std::ignore = origin_policy.check_host(input);
  try {
    const RequestTarget target = parse_target(text);
    const Selector topics = select(target.keys);
    for (const TopicKey& key : target.keys) require(key.overlaps(topics));
    require(target.route != RequestTarget::Route::data || topics.prefixes().empty());
    std::ignore = target.options.resolve(testing::settings_for(1));
  } catch (const Error& error) {
    require(error.fault() == Fault::invalid_value);
  }
}
