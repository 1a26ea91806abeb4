#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/tree_builder.hpp"

namespace fanhub {

/// Without a byte order mark and blanks before it, or blanks and NULs after it.
std::string_view trim_json(std::string_view text);
/// Whether the text starts as a JSON object does.
bool looks_like_object(std::string_view text);
/// The same, or as an array does that is empty or starts with an object.
bool looks_like_records(std::string_view text);

/// Reads JSON as fields. Numbers keep their digits, and members their order.
class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  /// Appends the value of `json.value`, under `json.name`, with its descendants; or if it returns a
  /// problem, nothing. Their text lives in the JSON and in `arena`.
  std::optional<ParseProblem> read(Field json, std::vector<Field>& fields, Arena& arena);
  /// The last text that was read, if writing its fields would give the same. Otherwise empty.
  [[nodiscard]] std::string_view verbatim() const { return verbatim_; }

 private:
  struct Parsers;
  std::unique_ptr<Parsers> parsers_;
  std::string_view verbatim_;
};

}  // namespace fanhub
