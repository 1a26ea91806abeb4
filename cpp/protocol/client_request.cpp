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
  if (text.size() > Limits::max_topic_bytes && name != "since" && name != "where") {
    refuse(name + " is over " + std::to_string(Limits::max_topic_bytes) + " bytes");
  }
  return text;
}

void read_keys(const Json& object, std::string_view name, const TopicKey::Names& names,
               std::vector<TopicKey>& keys) {
  const auto found = object.find(std::string(name));
  if (found == object.end() || found->is_null()) return;
  // Iterating over a single value yields that value.
  if (found->is_object()) refuse(std::string(name) + " must not be an object");
  for (const Json& value : *found) {
    keys.push_back(TopicKey::checked(names.kind, text_of(value, "a " + std::string(names.one))));
  }
}

std::string text_of_filter(const Json& where) {
  // Writing JSON takes stack for each level, and a filter has three at most.
  const auto is_shallow = [](this const auto& self, const Json& json, int levels) -> bool {
    return json.is_primitive() || (levels > 0 && std::ranges::all_of(json, [&](const Json& inner) {
                                     return self(inner, levels - 1);
                                   }));
  };
  if (!is_shallow(where, 8)) refuse("where is nested too deeply");
  return where.dump();
}

void read_option(const std::string& name, const Json& json, SubscriptionOptions& options) {
  SubscriptionOptions::Value value;
  if (json.is_boolean()) value = json.get<bool>();
  if (json.is_number()) value = json.get<double>();
  if (json.is_string() || (name == "since" && json.is_number())) value = text_of(json, name);
  if (name == "where" && json.is_object()) value = text_of_filter(json);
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
  for (const TopicKey::Names& names : TopicKey::names) {
    read_keys(object, names.one, names, keys);
    read_keys(object, names.several, names, keys);
  }
  if (keys.empty()) refuse("the request names no topic, prefix or match");
  request.keys = std::move(keys);
  for (const auto& [name, value] : object.items()) {
    const bool known =
        name == "op" || std::ranges::any_of(TopicKey::names, [&key = name](auto& names) {
          return key == names.one || key == names.several;
        });
    if (!known && !value.is_null()) read_option(name, value, request.options);
  }
  return is("subscribe") ? ClientRequest::Op::subscribe : ClientRequest::Op::unsubscribe;
}

}  // namespace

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
