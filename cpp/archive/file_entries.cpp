#include "archive/file_entries.hpp"

#include <algorithm>
#include <boost/sort/spreadsort/integer_sort.hpp>
#include <ranges>
#include <utility>

#include "archive/joined_words.hpp"
#include "base/error.hpp"
#include "base/text_map.hpp"

namespace fanhub::archive {

FileEntries::FileEntries(const Manifest& manifest, Columns columns, const StreamKeys& keys)
    : columns_(std::move(columns)) {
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

  order_.reserve(columns_.id.size());
  for (std::uint32_t row = 0; row < columns_.id.size(); ++row) {
    if (columns_.field_values.is_null(row)) continue;
    const auto id = EntryId::parse(columns_.id.bytes(row));
    const auto stream =
        columns_.stream ? by_name.find(columns_.stream->bytes(row)) : by_name.begin();
    if (!id || stream == by_name.end())
      throw Error(Fault::invalid_value, "a row has an id or a stream that is not valid");
    order_.push_back({.id = *id, .stream = stream->second, .row = row});
  }
  boost::sort::spreadsort::integer_sort(
      order_.begin(), order_.end(),
      [](const Place& place, unsigned bits) { return place.id.ms >> bits; }, std::less<>());
  // That sort may leave equal keys in any order.
  const auto same_ms = [](const Place& a, const Place& b) { return a.id.ms == b.id.ms; };
  for (const auto run : order_ | std::views::chunk_by(same_ms)) std::ranges::sort(run);
}

Entry FileEntries::entry(std::size_t index) {
  // Neighbours in time lie far apart in the file.
  constexpr std::size_t ahead = 8;
  if (index + ahead < order_.size()) {
    const std::size_t later = order_[index + ahead].row;
    for (const table::Cells* const cells :
         {&columns_.id, &columns_.field_names, &columns_.field_values})
      __builtin_prefetch(cells->bytes(later).data());
  }
  const std::size_t row = order_[index].row;
  if (const std::string_view names = columns_.field_names.bytes(row); names != joined_names_) {
    joined_names_ = names;
    names_arena_.clear();
    split_words(names, names_, names_arena_);
  }
  values_arena_.clear();
  split_words(columns_.field_values.bytes(row), values_, values_arena_);
  if (values_.size() != names_.size()) {
    throw Error(Fault::invalid_value,
                "the archive's entry " + id(index).text() + " has unequal names and values");
  }
  words_.resize(2 * names_.size());
  std::size_t size = 0;
  for (std::size_t i = 0; i < names_.size(); ++i) {
    words_[2 * i] = names_[i];
    words_[(2 * i) + 1] = values_[i];
    size += names_[i].size() + values_[i].size();
  }
  return {.id_text = columns_.id.bytes(row), .words = words_, .size = size};
}

}  // namespace fanhub::archive
