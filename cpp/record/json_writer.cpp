#include "record/json_writer.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace fanhub {
namespace {

// No early exit, so that the compiler vectorises it.
bool is_plain(std::string_view text) {
  unsigned char special = 0;
  for (const char c : text) {
    special |= static_cast<unsigned char>(static_cast<signed char>(c) < ' ') |
               static_cast<unsigned char>(c == '"') | static_cast<unsigned char>(c == '\\');
  }
  return special == 0;
}

void write_value(Bytes& out, const Field& field) {
  switch (field.kind) {
    case Kind::text:
      write_json_string(out, field.value);
      break;
    case Kind::boolean:
      out.append(field.value == true_text ? "true" : "false");
      break;
    case Kind::null:
      out.append("null");
      break;
    case Kind::real:
      out.append(field.value == "nan" || field.value.ends_with("inf") ? "null" : field.value);
      break;
    case Kind::integer:
    case Kind::json:
      out.append(field.value);
      break;
  }
}

}  // namespace

void write_json_string(Bytes& out, std::string_view text) {
  if (!is_plain(text)) {
    out.append(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    return;
  }
  char* const start = out.extend(text.size() + 2);
  *start = '"';
  *std::ranges::copy(text, start + 1).out = '"';
}

void write_json(Bytes& out, std::span<const Field> fields) {
  out.push_back('{');
  for (const Field& field : fields) {
    if (&field != fields.data()) out.push_back(',');
    write_json_string(out, field.name);
    out.push_back(':');
    write_value(out, field);
  }
  out.push_back('}');
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 80;
  Bytes out;
  write_json_string(out, text.substr(0, longest));
  if (text.size() > longest) out.append("...");
  return std::string(out.view());
}

}  // namespace fanhub
