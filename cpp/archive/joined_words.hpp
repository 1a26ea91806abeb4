#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/arena.hpp"

namespace fanhub::archive {

// An entry's names are one cell of a file, and its values another. They are joined by ASCII's unit
// separator, so that SQL can split them. That byte and ESC are written as ESC and a letter.

/// Appends every other word, from the first.
void join_alternate(Bytes& out, std::span<const std::string_view> words);
/// Replaces `words`. They live in the text and in `arena`.
void split_words(std::string_view joined, std::vector<std::string_view>& words, Arena& arena);

}  // namespace fanhub::archive
