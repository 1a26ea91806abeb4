#include "record/quote.hpp"

#include <algorithm>

#include "record/json_writer.hpp"

namespace fanhub {

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 80;
  Bytes out;
  write_json_string(out, text.substr(0, longest));
  if (text.size() > longest) out.append("...");
  return std::string(out.view());
}

std::string list_names(std::span<const Field> fields) {
  constexpr std::size_t most = 20;
  std::string names;
  for (const Field& field : fields.first(std::min(fields.size(), most))) {
    names += (names.empty() ? "" : ", ") + quote(field.name);
  }
  return '[' + names + (fields.size() > most ? ", ...]" : "]");
}

}  // namespace fanhub
