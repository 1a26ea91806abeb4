#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/record.hpp"

namespace fanhub {

inline constexpr std::size_t max_json_depth = 64;

/// Whether the text starts as a JSON object does.
bool looks_like_object(std::string_view text);

/// Splits a JSON object into fields. Numbers keep their digits, and members their order.
class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  /// Replaces `fields`, whose text lives in `json` and `arena`. Returns what is wrong, if anything.
  std::optional<std::string> read(std::string_view json, std::vector<Field>& fields, Arena& arena);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace fanhub
