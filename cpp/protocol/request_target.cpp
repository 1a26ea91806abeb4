#include "protocol/request_target.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

namespace fanhub {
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

void read_query(std::string_view query, RequestTarget& target) {
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    const std::string_view name = take_until(pair, '=');
    const std::string value = unescape(pair, ' ');
    if (target.options.set_from_query(name, value)) continue;
    if (target.route == RequestTarget::Route::sse && (name == "topic" || name == "prefix")) {
      if (name == "topic" && value.empty()) throw Error(Fault::invalid_value, "a topic is empty");
      target.keys.push_back({.is_prefix = name == "prefix", .text = value});
    }
  }
}

}  // namespace

RequestTarget parse_target(std::string_view text) {
  using Route = RequestTarget::Route;
  constexpr std::string_view data_route = "/ws/data/";
  const std::string_view path = take_until(text, '?');
  RequestTarget target;
  if (path.starts_with(data_route) && path != data_route) {
    target.route = Route::data;
    target.keys.push_back({.text = unescape(path.substr(data_route.size()), '+')});
    read_query(text, target);
  } else if (path == "/sse") {
    target.route = Route::sse;
    read_query(text, target);
    if (target.keys.empty()) throw Error(Fault::invalid_value, "give a topic, as in /sse?topic=7");
  } else if (path == "/ws") {
    target.route = Route::ws;
  } else if (path == "/metrics") {
    target.route = Route::metrics;
  } else if (path == "/healthz") {
    target.route = Route::health;
  }
  return target;
}

}  // namespace fanhub
