#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/bytes.hpp"

namespace fanhub::queue {

/// A key is a series of parts, so that Python and a pipe can make equal keys without each other.
/// Each part is a tag, a number, and for some tags that many bytes.
struct KeyPart {
  enum class Tag : char {
    integer,  ///< The number itself.
    tuple,    ///< The number of parts that follow as its elements.
    none,
    text,  ///< This and the rest have bytes.
    bytes,
    big_integer,  ///< In decimal.
    real,
  };

  Tag tag;
  std::int64_t number = 0;
  std::string_view bytes;

  /// Removes the part from the front of `key`.
  static KeyPart take(std::string_view& key) {
    KeyPart part{.tag = static_cast<Tag>(key[0]), .number = key[1], .bytes = {}};
    key.remove_prefix(2);
    if (part.number == wide) {
      std::memcpy(&part.number, key.data(), sizeof part.number);
      key.remove_prefix(sizeof part.number);
    }
    if (part.tag >= Tag::text) part.bytes = key.substr(0, static_cast<std::size_t>(part.number));
    key.remove_prefix(part.bytes.size());
    return part;
  }

  static void write(Bytes& key, Tag tag, std::int64_t number) {
    const bool small = number >= 0 && number < wide;
    char* const out = key.extend(small ? 2 : 2 + sizeof number);
    out[0] = static_cast<char>(tag);
    out[1] = static_cast<char>(small ? number : wide);
    if (!small) std::memcpy(out + 2, &number, sizeof number);
  }

  static void write(Bytes& key, Tag tag, std::string_view bytes) {
    write(key, tag, std::ssize(bytes));
    key.append(bytes);
  }

 private:
  /// In place of a number that does not fit one byte, and follows in eight.
  static constexpr std::int64_t wide = 127;
};

}  // namespace fanhub::queue
