#include "record/quote.hpp"

#include "record/json_writer.hpp"

namespace fanhub {

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 80;
  Bytes out;
  write_json_string(out, text.substr(0, longest));
  if (text.size() > longest) out.append("...");
  return std::string(out.view());
}

std::string list_names(Fields fields) {
  std::size_t room = 20;
  std::string names;
  for (const Field& field : Members(fields)) {
    if (room-- == 0) return '[' + names + ", ...]";
    names += (names.empty() ? "" : ", ") + quote(field.name);
  }
  return '[' + names + ']';
}

}  // namespace fanhub
