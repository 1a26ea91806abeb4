#include "record/json_writer.hpp"

#include <nlohmann/json.hpp>

namespace fanhub {
namespace {

enum Need : unsigned char { backslashes = 1, full_escaping = 2 };

// No early exit, so that the compiler vectorises it.
unsigned char needs(std::string_view text) {
  unsigned char found = 0;
  for (const char c : text) {
    found |= static_cast<signed char>(c) < ' ' ? full_escaping : 0;
    found |= c == '"' || c == '\\' ? backslashes : 0;
  }
  return found;
}

// JSON kept as text in a flat field is common, and is plain ASCII but for its quotes.
char* copy_with_backslashes(std::string_view text, char* out) {
  for (const char c : text) {
    *out = '\\';
    out += static_cast<int>(c == '"') + static_cast<int>(c == '\\');
    *out++ = c;
  }
  return out;
}

void write_elements(Bytes& out, Fields elements) {
  out.push_back('[');
  for (const Field& element : Members(elements)) {
    if (&element != elements.data()) out.push_back(',');
    write_json_value(out, element);
  }
  out.push_back(']');
}

}  // namespace

void write_json_value(Bytes& out, const Field& field) {
  switch (field.kind) {
    case Kind::untyped:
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
    case Kind::object:
      write_json(out, inside(field));
      break;
    case Kind::array:
      write_elements(out, inside(field));
      break;
  }
}

void write_json_string(Bytes& out, std::string_view text) {
  const unsigned char need = needs(text);
  if (need >= full_escaping) {
    out.append(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    return;
  }
  char* at = out.extend((need == backslashes ? 2 * text.size() : text.size()) + 2);
  *at++ = '"';
  at = need == backslashes ? copy_with_backslashes(text, at) : copy_text(text, at);
  *at++ = '"';
  out.truncate(static_cast<std::size_t>(at - out.data()));
}

void write_json(Bytes& out, Fields fields) {
  out.push_back('{');
  for (const Field& field : Members(fields)) {
    if (&field != fields.data()) out.push_back(',');
    write_json_string(out, field.name);
    out.push_back(':');
    write_json_value(out, field);
  }
  out.push_back('}');
}

std::string_view json_text(const Field& field, Arena& arena) {
  thread_local Bytes json;
  json.clear();
  write_json_value(json, field);
  return arena.keep(json.view());
}

}  // namespace fanhub
