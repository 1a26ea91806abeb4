// Whatever is accepted as `since` has a text that is read back as the same place.

#include "position/position.hpp"

#include "base/error.hpp"
#include "fuzz/fuzz.hpp"
#include "position/since.hpp"

using namespace fanhub;

namespace {

void check(std::string_view input, const std::vector<std::string>& streams) {
  constexpr std::uint64_t now_ms = 1'800'000'000'000;
  Position position;
  try {
    for (const auto& mark : parse_since(input, streams, now_ms)) {
      position.push_back(mark.value_or(Mark{}));
    }
  } catch (const Error&) {
    return;
  }
  require(parse_since(position_text(position, streams), streams, now_ms) ==
          Start(position.begin(), position.end()));
}

}  // namespace

void fuzz(std::string_view input) {
  check(input, {"A"});
  check(input, {"A", "B"});
}
