#include "archive/joined_words.hpp"

namespace fanhub::archive {
namespace {

constexpr char separator = '\x1f';
constexpr char escape = '\x1b';
constexpr char escaped_bit = 0x40;

bool is_special(char byte) { return (byte | (separator ^ escape)) == separator; }

bool has_special(std::string_view word) {
  // Without an early exit, the compiler tests many bytes at once.
  unsigned char found = 0;
  for (const char byte : word) found |= is_special(byte) ? 1 : 0;
  return found != 0;
}

std::string_view unescaped(std::string_view word, Arena& arena) {
  char* const start = arena.allocate(word.size());
  char* end = start;
  for (std::size_t i = 0; i < word.size(); ++i) {
    const bool is_escape = word[i] == escape && i + 1 < word.size();
    *end++ = is_escape ? static_cast<char>(word[++i] ^ escaped_bit) : word[i];
  }
  return {start, end};
}

}  // namespace

void join_alternate(Bytes& out, std::span<const std::string_view> words) {
  for (std::size_t i = 0; i < words.size(); i += 2) {
    if (i > 0) out.push_back(separator);
    if (!has_special(words[i])) {
      out.append(words[i]);
      continue;
    }
    for (const char byte : words[i]) {
      if (is_special(byte)) out.push_back(escape);
      out.push_back(is_special(byte) ? static_cast<char>(byte ^ escaped_bit) : byte);
    }
  }
}

void split_words(std::string_view joined, std::vector<std::string_view>& words, Arena& arena) {
  words.clear();
  const bool has_escapes = joined.contains(escape);
  for (std::size_t end = 0; end != std::string_view::npos;) {
    end = joined.find(separator);
    const std::string_view word = joined.substr(0, end);
    words.push_back(has_escapes ? unescaped(word, arena) : word);
    joined.remove_prefix(end == std::string_view::npos ? 0 : end + 1);
  }
}

}  // namespace fanhub::archive
