#pragma once

#include <charconv>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string_view>

#include "base/bytes.hpp"

namespace fanhub::redis {

/// Commands in wire format, to be sent together. hiredis would allocate and call sprintf for each.
class Commands {
 public:
  void add(std::initializer_list<std::string_view> words) { add(words, {}); }
  void add(std::span<const std::string_view> head, std::span<const std::string_view> tail) {
    write_length('*', head.size() + tail.size());
    for (const auto words : {head, tail}) {
      for (const std::string_view word : words) {
        write_length('$', word.size());
        bytes_.append(word);
        bytes_.append("\r\n");
      }
    }
    ++count_;
  }
  /// Adds `count` commands that are in wire format already.
  void add_written(std::string_view bytes, std::size_t count) {
    bytes_.append(bytes);
    count_ += count;
  }

  [[nodiscard]] std::string_view bytes() const { return bytes_.view(); }
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  void write_length(char type, std::size_t length) {
    constexpr std::size_t longest = 21;
    char* const start = bytes_.extend(longest);
    *start = type;
    const char* const end = std::to_chars(start + 1, start + longest, length).ptr;
    bytes_.truncate(static_cast<std::size_t>(end - bytes_.data()));
    bytes_.append("\r\n");
  }

  Bytes bytes_;
  std::size_t count_ = 0;
};

}  // namespace fanhub::redis
