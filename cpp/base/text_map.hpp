#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <string>
#include <string_view>

namespace fanhub {

struct TextHash : std::hash<std::string_view> {
  using is_transparent = void;
};

/// A hash map that is searched by string_view. Inserting moves its values.
template <class Value>
using TextMap = boost::unordered_flat_map<std::string, Value, TextHash, std::equal_to<>>;

/// `map[key]`, which copies the key only if it is new.
template <class Value>
Value& value_for(TextMap<Value>& map, std::string_view key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : map[std::string(key)];
}

}  // namespace fanhub
