// An entry, with '|' between its names and values. The first two bytes pick the layout.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/text.hpp"
#include "fuzz/fuzz.hpp"
#include "record/decoder.hpp"
#include "record/json_writer.hpp"
#include "record/packed.hpp"
#include "record/readings.hpp"
#include "table/table_builder.hpp"

using namespace fanhub;

namespace {

Layout layout_for(char first, char second_byte) {
  Layout layout;
  if ((first & 1) != 0) layout.topic_fields = {"meta.id"};
  if ((first & 2) != 0) layout.payload_field = "body";
  if ((first & 4) != 0) layout.topic_fields.resize((first & 1) != 0 ? 2 : 0, "i");
  if ((first & 8) != 0) {
    layout.types = {{"i", Kind::integer}, {"f", Kind::real},   {"b", Kind::boolean},
                    {"s", Kind::text},    {"a.0", Kind::real}, {"meta.s", Kind::text}};
    layout.missing = {"-9", "x"};
  }
  layout.payload_format = static_cast<PayloadFormat>(second_byte & 3);
  if ((second_byte & 4) != 0) layout.records_field = (first & 1) != 0 ? "meta.a" : "a";
  const std::array<const char*, 4> formats{"", "ticks", "%d.%m.%Y %I:%M:%S.%f %p", "%Y%j%z"};
  layout.time = &TimeRule::of({.format = formats.at((second_byte >> 3) & 3),
                               .zone = (second_byte & 32) != 0 ? "Europe/Berlin" : ""});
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

void check(const Record& record) {
  Bytes json;
  write_json(json, record);
  require(is_json(json.view()));
  require(json.view().find_first_of("\r\n") == std::string_view::npos);

  Bytes packed;
  pack(packed, record);
  std::vector<Field> fields;
  Bytes again;
  write_json(again, Packed(packed.data()).unpack(fields));
  require(again.view() == json.view());
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.size() < 2) return;
  const Layout layout = layout_for(input[0], input[1]);
  input.remove_prefix(2);
  const std::size_t size = input.size();
  std::vector<std::string_view> words;
  while (!input.empty() || words.size() % 2 == 1) words.push_back(take_until(input, '|'));
  if (words.empty()) return;

  Decoder decoder(layout);
  Readings readings(layout);
  table::TableBuilder builder({.layout = layout}, 0);
  const auto visit = [&](const Record& record) {
    check(record);
    readings.of(record);
    builder.add(record);
    if (record.index == 2) builder.take();
  };
  const bool fits = decoder.decode({.id_text = "1-1", .words = words, .size = size}, "S", visit);
  require(fits == decoder.problem().empty());
  const table::Table table = builder.take();
  for (const auto& array : table.fields) {
    const bool is_text = array->type >= table::Type::text;
    require(array->size == table.rows);
    if (array->type > table::Type::boolean)
      require(array->words.size() == table.rows + (is_text ? 1 : 0));
  }
}
