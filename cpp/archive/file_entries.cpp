#include "archive/file_entries.hpp"

#include <algorithm>
#include <boost/sort/spreadsort/integer_sort.hpp>
#include <ranges>

#include "archive/joined_words.hpp"
#include "base/error.hpp"

namespace fanhub::archive {

FileEntries::FileEntries(const Manifest& manifest, const Columns& columns, const StreamKeys& keys) {
  const TextMap<std::uint32_t> by_name = list_streams(manifest, keys);
  order_.reserve(columns.id.size());
  for (std::uint32_t row = 0; row < columns.id.size(); ++row) {
    if (columns.field_values.is_null(row)) continue;
    const auto id = EntryId::parse(columns.id.bytes(row));
    const auto stream = columns.stream ? by_name.find(columns.stream->bytes(row)) : by_name.begin();
    if (!id || stream == by_name.end())
      throw Error(Fault::invalid_value, "a row has an id or a stream that is not valid");
    order_.push_back({.id = *id, .stream = stream->second, .row = row});
  }
  sort();
  copy_in_order(columns);
}

TextMap<std::uint32_t> FileEntries::list_streams(const Manifest& manifest, const StreamKeys& keys) {
  TextMap<std::uint32_t> by_name;
  const auto note = [&](const std::string& key) {
    const auto found = manifest.streams.find(key);
    if (found != manifest.streams.end() && found->second.first &&
        by_name.try_emplace(stream_name(key), streams_.size()).second) {
      streams_.push_back(key);
    }
  };
  for (const std::string& key : keys.listed) note(key);
  for (const auto& [key, stream] : manifest.streams) note(key);
  return by_name;
}

void FileEntries::sort() {
  // Boost's sort may leave equal keys in any order, whatever the comparison says.
  boost::sort::spreadsort::integer_sort(
      order_.begin(), order_.end(),
      [](const Place& place, unsigned bits) { return place.id.ms >> bits; },
      [](const Place& a, const Place& b) { return a.id.ms < b.id.ms; });
  const auto same_ms = [](const Place& a, const Place& b) { return a.id.ms == b.id.ms; };
  for (const auto run : order_ | std::views::chunk_by(same_ms)) std::ranges::sort(run);
}

std::vector<std::uint32_t> FileEntries::list_names(const table::Cells& joined) {
  std::vector<std::uint32_t> by_row(joined.size());
  boost::unordered_flat_map<std::string_view, std::uint32_t, TextHash> known;
  auto last = known.end();
  for (std::size_t row = 0; row < joined.size(); ++row) {
    if (joined.is_null(row)) continue;
    const std::string_view names = joined.bytes(row);
    if (last == known.end() || last->first != names) {
      last = known.try_emplace(names, names_.size()).first;
      if (last->second == names_.size())
        split_words(names_arena_.keep(names), names_.emplace_back(), names_arena_);
    }
    by_row[row] = last->second;
  }
  return by_row;
}

void FileEntries::copy_in_order(const Columns& columns) {
  const std::vector<std::uint32_t> names = list_names(columns.field_names);
  std::size_t size = 0;
  for (std::size_t row = 0; row < names.size(); ++row) {
    if (!columns.field_values.is_null(row))
      size += columns.id.bytes(row).size() + columns.field_values.bytes(row).size();
  }
  text_ = Bytes(size);
  extents_.reserve(order_.size());
  for (const Place& place : order_) {
    const std::string_view id = columns.id.bytes(place.row);
    text_.append(id);
    text_.append(columns.field_values.bytes(place.row));
    extents_.push_back({.end = text_.size(),
                        .id_size = static_cast<std::uint32_t>(id.size()),
                        .names = names[place.row]});
  }
}

Entry FileEntries::entry(std::size_t index) {
  const Extent& extent = extents_[index];
  const std::size_t start = index == 0 ? 0 : extents_[index - 1].end;
  const std::string_view text = text_.view().substr(start, extent.end - start);
  values_arena_.clear();
  split_words(text.substr(extent.id_size), values_, values_arena_);
  if (extent.names >= names_.size() || values_.size() != names_[extent.names].size()) {
    throw Error(Fault::invalid_value,
                "the archive's entry " + id(index).text() + " has unequal names and values");
  }
  const std::vector<std::string_view>& names = names_[extent.names];
  words_.resize(2 * names.size());
  std::size_t size = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    words_[2 * i] = names[i];
    words_[(2 * i) + 1] = values_[i];
    size += names[i].size() + values_[i].size();
  }
  return {.id_text = text.substr(0, extent.id_size), .words = words_, .size = size};
}

}  // namespace fanhub::archive
