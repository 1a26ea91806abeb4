#include "protocol/client_request.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "protocol/client_policy.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse(const std::string& why) { throw Error(Fault::invalid_value, why); }

std::string text_of(const Json& value, const std::string& name) {
  if (value.is_number_integer()) return value.dump();
  if (!value.is_string()) {
    refuse(name + " must be a string or an integer, not " +
           (value.is_number() ? "another number" : value.type_name()));
  }
  const auto& text = value.get_ref<const std::string&>();
  if (text.size() > Limits::max_topic_bytes && name != "since") {
    refuse(name + " is over " + std::to_string(Limits::max_topic_bytes) + " bytes");
  }
  return text;
}

void read_keys(const Json& object, const std::string& name, bool is_prefix,
               std::vector<TopicKey>& keys) {
  const auto found = object.find(name);
  if (found == object.end() || found->is_null()) return;
  // Iterating over a single value yields that value.
  if (found->is_object()) refuse(name + " must not be an object");
  for (const Json& value : *found) {
    TopicKey key{.is_prefix = is_prefix,
                 .text = text_of(value, is_prefix ? "a prefix" : "a topic")};
    if (!is_prefix && key.text.empty()) refuse("a topic must not be empty");
    keys.push_back(std::move(key));
  }
}

void read_option(const std::string& name, const Json& json, SubscriptionOptions& options) {
  SubscriptionOptions::Value value;
  if (json.is_boolean()) value = json.get<bool>();
  if (json.is_string() || (name == "since" && json.is_number())) value = text_of(json, name);
  if (!options.set(name, value)) refuse("there is no option " + quote(name));
}

ClientRequest::Op read(const Json& object, ClientRequest& request) {
  if (!object.is_object()) refuse("a request must be a JSON object");
  const auto op = object.find("op");
  const auto is = [&](const char* name) { return op != object.end() && *op == name; };
  if (is("status")) return ClientRequest::Op::status;
  if (!is("subscribe") && !is("unsubscribe")) {
    refuse(R"(op must be "subscribe", "unsubscribe" or "status")");
  }
  std::vector<TopicKey> keys;
  read_keys(object, "topic", false, keys);
  read_keys(object, "topics", false, keys);
  read_keys(object, "prefix", true, keys);
  read_keys(object, "prefixes", true, keys);
  if (keys.empty()) refuse("the request names no topic or prefix");
  request.keys = std::move(keys);
  for (const auto& [name, value] : object.items()) {
    const bool known = name == "op" || name == "topic" || name == "topics" || name == "prefix" ||
                       name == "prefixes";
    if (!known && !value.is_null()) read_option(name, value, request.options);
  }
  return is("subscribe") ? ClientRequest::Op::subscribe : ClientRequest::Op::unsubscribe;
}

}  // namespace

bool TopicKey::overlaps(const Selector& topics) const {
  if (topics.matches(text)) return true;
  const auto has_longer = [this](const std::vector<std::string>& sorted) {
    const auto next = std::ranges::lower_bound(sorted, text);
    return next != sorted.end() && next->starts_with(text);
  };
  return is_prefix && (has_longer(topics.exact()) || has_longer(topics.prefixes()));
}

Selector select(const std::vector<TopicKey>& keys) {
  std::vector<std::string> exact;
  std::vector<std::string> prefixes;
  for (const TopicKey& key : keys) (key.is_prefix ? prefixes : exact).push_back(key.text);
  return {std::move(exact), std::move(prefixes)};
}

ClientRequest parse_request(std::string_view text) {
  ClientRequest request;
  try {
    request.op = read(Json::parse(text, nullptr, false), request);
  } catch (const Error& error) {
    request.problem = error.what();
  }
  return request;
}

}  // namespace fanhub
