#include "protocol/messages.hpp"

#include "record/json_writer.hpp"

namespace fanhub {

void write_bare(Bytes& out, const Record& record) { write_json(out, record.fields); }

std::size_t write_event(Bytes& out, const Record& record, RecordPosition position) {
  out.append(R"({"op":"event","topic":)");
  write_json_string(out, record.topic);
  out.append(position.text.empty() ? R"(,"pos":null)" : R"(,"pos":")");
  const std::size_t head_end = out.size();
  out.append(position.text);
  out.append(position.text.empty() ? R"(,"data":)" : R"(","data":)");
  write_json(out, record.fields);
  out.push_back('}');
  return out.size() - head_end;
}

// The JSON has no line breaks, not even in values that were JSON already, so no record can end its
// event or start another.
std::size_t write_server_sent(Bytes& out, const Record& record, RecordPosition position) {
  if (!position.text.empty()) out.append("id: ");
  const std::size_t head_end = out.size();
  if (!position.text.empty()) {
    out.append(position.text);
    out.push_back('\n');
  }
  out.append(R"(data: {"topic":)");
  write_json_string(out, record.topic);
  out.append(R"(,"data":)");
  write_json(out, record.fields);
  out.append("}\n\n");
  return out.size() - head_end;
}

std::string json_of(std::initializer_list<Field> fields) {
  Bytes json;
  write_json(json, fields);
  return std::string(json.view());
}

}  // namespace fanhub
