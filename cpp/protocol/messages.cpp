#include "protocol/messages.hpp"

#include "record/json_writer.hpp"
#include "record/record_time.hpp"

namespace fanhub {
namespace {

void write_time(Bytes& out, const Record& record) {
  const auto time = time_of(record).time;
  out.append(R"(,"time":)");
  out.append(time ? std::to_string(*time / millisecond) : "null");
}

}  // namespace

void write_bare(Bytes& out, const Record& record) { write_json(out, record); }

template <bool Timed>
std::size_t write_event(Bytes& out, const Record& record, RecordPosition position) {
  out.append(R"({"op":"event","topic":)");
  write_json_string(out, record.topic);
  if (Timed) write_time(out, record);
  if (position.mark_only) {
    out.append(R"(,"pos":null,"mark":")");
  } else {
    out.append(position.text.empty() ? R"(,"pos":null)" : R"(,"pos":")");
  }
  const std::size_t head_end = out.size();
  out.append(position.text);
  out.append(position.text.empty() ? R"(,"data":)" : R"(","data":)");
  write_json(out, record);
  out.push_back('}');
  return out.size() - head_end;
}

// The JSON has no line breaks, not even in values that were JSON already, so no record can end its
// event or start another.
template <bool Timed>
std::size_t write_server_sent(Bytes& out, const Record& record, RecordPosition position) {
  if (position.mark_only) position = {};
  if (!position.text.empty()) out.append("id: ");
  const std::size_t head_end = out.size();
  if (!position.text.empty()) {
    out.append(position.text);
    out.push_back('\n');
  }
  out.append(R"(data: {"topic":)");
  write_json_string(out, record.topic);
  if (Timed) write_time(out, record);
  out.append(R"(,"data":)");
  write_json(out, record);
  out.append("}\n\n");
  return out.size() - head_end;
}

template std::size_t write_event<false>(Bytes&, const Record&, RecordPosition);
template std::size_t write_event<true>(Bytes&, const Record&, RecordPosition);
template std::size_t write_server_sent<false>(Bytes&, const Record&, RecordPosition);
template std::size_t write_server_sent<true>(Bytes&, const Record&, RecordPosition);

std::string json_of(std::initializer_list<Field> fields) {
  Bytes json;
  write_json(json, fields);
  return std::string(json.view());
}

}  // namespace fanhub
