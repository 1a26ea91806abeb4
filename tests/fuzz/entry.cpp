// An entry, with '|' between its names and values. The first byte picks the layout.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "fuzz/fuzz.hpp"
#include "record/decoder.hpp"
#include "record/json_writer.hpp"
#include "record/packed.hpp"
#include "record/timestamp.hpp"

using namespace fanhub;

namespace {

Layout layout_for(char bits) {
  Layout layout;
  if ((bits & 1) != 0) layout.topic_field = "meta.id";
  if ((bits & 2) != 0) layout.payload_field = "body";
  if ((bits & 4) != 0) layout.topic_field.reset();
  if ((bits & 8) != 0) {
    layout.types = {
        {"i", Kind::integer}, {"f", Kind::real}, {"b", Kind::boolean}, {"s", Kind::text}};
  }
  return layout;
}

/// The checker refuses numbers that no double holds, which JSON allows.
bool is_json(std::string_view text) {
  try {
    return !nlohmann::json::parse(text).is_discarded();
  } catch (const nlohmann::json::out_of_range&) {
    return true;
  } catch (const nlohmann::json::parse_error&) {
    return false;
  }
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  Decoder decoder(layout_for(input.front()));
  input.remove_prefix(1);
  const std::size_t size = input.size();
  std::vector<std::string_view> words;
  while (!input.empty() || words.size() % 2 == 1) words.push_back(take_until(input, '|'));
  if (words.empty()) return;

  Record record;
  if (!decoder.decode({.id_text = "1-1", .words = words, .size = size}, "S",
                      [&](const Record& decoded) { record = decoded; })) {
    require(!decoder.problem().empty());
    return;
  }
  Bytes json;
  write_json(json, record.fields);
  require(is_json(json.view()));
  require(json.view().find_first_of("\r\n") == std::string_view::npos);

  Bytes packed;
  pack(packed, record);
  std::vector<Field> fields;
  Bytes again;
  write_json(again, Packed(packed.data()).unpack(fields).fields);
  require(again.view() == json.view());
  for (const Field& field : fields) fanhub::parse_time(field.value);
}
