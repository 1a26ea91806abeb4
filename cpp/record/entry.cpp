#include "record/entry.hpp"

#include <algorithm>
#include <limits>

#include "base/text.hpp"

namespace fanhub {

std::string oversize_problem(std::size_t size) {
  return "it has " + std::to_string(size) + " bytes, and the limit is " +
         std::to_string(max_entry_bytes);
}

std::optional<EntryId> EntryId::parse(std::string_view text) {
  EntryId id;
  const char* const end = text.data() + text.size();
  const auto [dash, error] = std::from_chars(text.data(), end, id.ms);
  if (error != std::errc{} || dash == end || *dash != '-') return std::nullopt;
  const auto sequence = parse_number<std::uint64_t>({dash + 1, end});
  if (!sequence) return std::nullopt;
  id.sequence = *sequence;
  return id;
}

std::string_view EntryId::text(Digits& digits) const {
  char* const dash = std::to_chars(digits.begin(), digits.end() - 1, ms).ptr;
  *dash = '-';
  return {digits.begin(), std::to_chars(dash + 1, digits.end(), sequence).ptr};
}

std::string EntryId::text() const {
  Digits digits;
  return std::string(text(digits));
}

EntryId EntryId::previous() const {
  if (sequence > 0) return {.ms = ms, .sequence = sequence - 1};
  if (ms > 0) return {.ms = ms - 1, .sequence = std::numeric_limits<std::uint64_t>::max()};
  return {};
}

EntryId EntryId::next() const {
  constexpr auto most = std::numeric_limits<std::uint64_t>::max();
  if (sequence < most) return {.ms = ms, .sequence = sequence + 1};
  return ms < most ? EntryId{.ms = ms + 1} : *this;
}

std::size_t Page::count_through(EntryId id) const {
  if (id == after) return 0;
  const auto stop = std::ranges::upper_bound(entries, id, {}, &Entry::id);
  return static_cast<std::size_t>(stop - entries.begin());
}

}  // namespace fanhub
