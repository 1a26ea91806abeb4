// Whatever is accepted as `since` has a text that is read back as the same place.

#include "position/position.hpp"

#include "base/error.hpp"
#include "fuzz/fuzz.hpp"
#include "position/since.hpp"

using namespace fanhub;

namespace {

void check(std::string_view input, const std::vector<std::string>& streams) {
  Position position;
  try {
    for (const auto& mark : parse_since(input, streams)) {
      position.push_back(mark.value_or(Mark{}));
    }
  } catch (const Error&) {
    return;
  }
  require(parse_since(position_text(position, streams), streams) ==
          Start(position.begin(), position.end()));
}

}  // namespace

void fuzz(std::string_view input) {
  check(input, {"A"});
  check(input, {"A", "B"});
}
