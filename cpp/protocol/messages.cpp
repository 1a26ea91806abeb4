#include "protocol/messages.hpp"

#include "record/json_writer.hpp"

namespace fanhub {

void write_bare(Bytes& out, const Record& record) { write_json(out, record.fields); }

void write_event(Bytes& out, const Record& record, std::string_view position) {
  out.append(R"({"op":"event","topic":)");
  write_json_string(out, record.topic);
  if (position.empty()) {
    out.append(R"(,"pos":null,"data":)");
  } else {
    out.append(R"(,"pos":")");
    out.append(position);
    out.append(R"(","data":)");
  }
  write_json(out, record.fields);
  out.push_back('}');
}

// The JSON has no line breaks, not even in values that were JSON already, so no record can end its
// event or start another.
void write_server_sent(Bytes& out, const Record& record, std::string_view position) {
  if (!position.empty()) {
    out.append("id: ");
    out.append(position);
    out.push_back('\n');
  }
  out.append(R"(data: {"topic":)");
  write_json_string(out, record.topic);
  out.append(R"(,"data":)");
  write_json(out, record.fields);
  out.append("}\n\n");
}

std::string json_of(std::initializer_list<Field> fields) {
  Bytes json;
  write_json(json, fields);
  return std::string(json.view());
}

}  // namespace fanhub
