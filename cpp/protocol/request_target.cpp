#include "protocol/request_target.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "protocol/client_policy.hpp"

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

/// A plus sign that is typed into a query arrives as a space.
std::string with_wildcards(const std::string& pattern) {
  std::string text = '/' + pattern + '/';
  for (std::size_t at = 0; (at = text.find("/ /", at)) != std::string::npos;) text[++at] = '+';
  return text.substr(1, pattern.size());
}

void read_query(std::string_view query, RequestTarget& target) {
  while (!query.empty()) {
    std::string_view pair = take_until(query, '&');
    const std::string_view name = take_until(pair, '=');
    const std::string value = unescape(pair, ' ');
    const bool is_query = target.route == RequestTarget::Route::query;
    if (!is_query || name == "where") target.options.set_from_query(name, value);
    const auto* const names = std::ranges::find(TopicKey::names, name, &TopicKey::Names::one);
    if (is_query && names == TopicKey::names.end()) target.parameters.emplace_back(name, value);
    if (target.route == RequestTarget::Route::data || names == TopicKey::names.end()) continue;
    const bool is_pattern = names->kind == TopicKey::Kind::match;
    target.keys.push_back(
        TopicKey::checked(names->kind, is_pattern ? with_wildcards(value) : value));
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
  } else if (path == "/current" || path == "/history" || path == "/series") {
    target.route = Route::query;
    read_query(text, target);
    if (target.keys.empty()) target.keys.push_back({.kind = TopicKey::Kind::prefix, .text = {}});
  } else if (path == "/ws") {
    target.route = Route::ws;
  } else if (path == "/metrics") {
    target.route = Route::metrics;
  } else if (path == "/healthz") {
    target.route = Route::health;
  }
  if (count_patterns(target.keys) > Limits::max_patterns) {
    throw Error(Fault::invalid_value,
                "more than " + std::to_string(Limits::max_patterns) + " patterns");
  }
  return target;
}

}  // namespace fanhub
