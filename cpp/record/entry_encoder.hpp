#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "base/bytes.hpp"
#include "record/decoder.hpp"

namespace fanhub {

/// Lays fields out as entries that a Decoder with the same layout reads back.
class EntryEncoder {
 public:
  explicit EntryEncoder(Layout layout);

  /// The entry lasts until the next call. `topic` becomes the topic field if there is none, and
  /// must agree with it if there is. Throws if a reader would reject the entry.
  Entry encode(const std::optional<Field>& topic, std::span<const Field> fields);

 private:
  void place_topic(const std::optional<Field>& topic, const std::string& name);

  Decoder decoder_;
  std::vector<Field> fields_;
  Bytes payload_;
  std::vector<std::string_view> words_;
};

}  // namespace fanhub
