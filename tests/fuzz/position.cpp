// Whatever is accepted as `since` has a text that is read back as the same place.

#include "position/position.hpp"

#include "base/error.hpp"
#include "fuzz/fuzz.hpp"
#include "position/since.hpp"

using namespace fanhub;

namespace {

void check(std::string_view input, const StreamKeys& streams) {
  Start start;
  try {
    start = parse_since(input, streams);
  } catch (const Error&) {
    return;
  }
  Position position = start.marks;
  for (const std::string& key : streams.listed)
    position[tag_of(key)] = start.in(key).value_or(Mark{});
  require(parse_since(position_text(position), streams).marks == position);
}

}  // namespace

void fuzz(std::string_view input) {
  check(input, {.listed = {"A"}});
  check(input, {.listed = {"A", "B"}});
  check(input, {.listed = {}, .prefix = "A"});
}
