// The target of an HTTP request, then its Origin and Host, with '|' between them.

#include "base/error.hpp"
#include "cpp/fakes.hpp"
#include "fuzz/fuzz.hpp"
#include "web/guard.hpp"
#include "web/target.hpp"

using namespace fanhub;

void fuzz(std::string_view input) {
  const std::string_view text = take_until(input, '|');
  const std::string_view origin = take_until(input, '|');
  Log log;
  const web::Guard guard({}, {}, log);
  require(guard.check_origin(origin, input) || origin.starts_with("http"));
  std::ignore = guard.check_host(input);
  try {
    const web::Target target = web::parse_target(text);
    const Selector topics = web::select(target.keys);
    for (const web::Key& key : target.keys) require(topics.matches(key.text));
    require(target.route != web::Target::Route::data || topics.prefixes().empty());
    std::ignore = target.options.resolve(testing::settings_for({"A"}));
  } catch (const Error& error) {
    require(error.fault() == Fault::invalid_value);
  }
}
