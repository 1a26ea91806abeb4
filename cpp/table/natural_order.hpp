#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace fanhub::table {

/// Sorts by the `natural_key` of each item's `name_of`.
template <class Item, class NameOf>
void sort_naturally(std::vector<Item>& items, NameOf name_of) {
  std::vector<std::pair<std::string, Item>> keyed;
  keyed.reserve(items.size());
  for (Item& item : items)
    keyed.emplace_back(natural_key(name_of(item)), Item()).second = std::move(item);
  std::ranges::sort(keyed, {}, &std::pair<std::string, Item>::first);
  for (std::size_t i = 0; i < items.size(); ++i) items[i] = std::move(keyed[i].second);
}

/// Pointers to a map's items, in the natural order of their keys.
template <class Map>
auto in_natural_order(Map& map) {
  std::vector<decltype(&*map.begin())> items;
  items.reserve(map.size());
  for (auto& item : map) items.push_back(&item);
  sort_naturally(items, [](auto* item) -> std::string_view { return item->first; });
  return items;
}

}  // namespace fanhub::table
