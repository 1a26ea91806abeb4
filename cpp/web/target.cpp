#include "web/target.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/json_writer.hpp"

namespace fanhub::web {
namespace {

// Boost.URL would do this, but after 1.82 it cannot be built from its headers alone.
std::string unescape(std::string_view text, char plus) {
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* const digits = text.data() + i + 1;
    if (text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2) {
      out += static_cast<char>(byte);
      i += 2;
    } else {
      out += text[i] == '+' ? plus : text[i];
    }
  }
  return out;
}

std::optional<bool> parse_switch(std::string_view value) {
  if (value.empty() || value == "1" || same_letters(value, "true")) return true;
  if (value == "0" || same_letters(value, "false")) return false;
  return std::nullopt;
}

}  // namespace

std::optional<Subscription> parse_data_target(std::string_view target, const HubSettings& hub) {
  constexpr std::string_view route = "/ws/data/";
  const std::string_view path = take_until(target, '?');
  if (!path.starts_with(route) || path == route) return std::nullopt;

  Subscription subscription;
  subscription.interest.topics = Selector({unescape(path.substr(route.size()), '+')}, {});
  while (!target.empty()) {
    std::string_view pair = take_until(target, '&');
    const std::string_view name = take_until(pair, '=');
    const std::string value = unescape(pair, ' ');
    const std::optional<bool> on = parse_switch(value);
    if (name == "since" && !value.empty()) {
      subscription.since = hub.parse_start(value);
    } else if (name == "latest" && on != false) {
      subscription.interest.latest = on ? "" : value;
    } else if (name == "snapshot") {
      if (!on)
        throw Error(Fault::invalid_value, "snapshot=" + quote(value) + " is not true or false");
      subscription.snapshot = *on;
    }
  }
  hub.validate(subscription);
  return subscription;
}

}  // namespace fanhub::web
