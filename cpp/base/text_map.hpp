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

}  // namespace fanhub
