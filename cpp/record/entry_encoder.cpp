#include "record/entry_encoder.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.hpp"
#include "record/binary_payload.hpp"
#include "record/json_writer.hpp"
#include "record/payload.hpp"
#include "record/quote.hpp"
#include "record/tree_edit.hpp"

namespace fanhub {

EntryEncoder::EntryEncoder(Layout layout) : decoder_(std::move(layout)) {}

Entry EntryEncoder::encode(const Draft& draft) {
  arena_.clear();
  words_.clear();
  const Fields beside = layout_.payload_field ? draft.beside : Fields();
  fields_.assign(draft.fields.begin(), draft.fields.end());
  if (beside.empty()) fields_.insert(fields_.begin(), draft.beside.begin(), draft.beside.end());
  const bool has_topic = draft.topic && !layout_.topic_fields.empty();
  if (has_topic) place_topic(*draft.topic, beside);

  if (draft.is_one_record && layout_.records_field) keep_whole(*layout_.records_field);

  if (layout_.payload_field || layout_.is_binary() || draft.as_payload || is_lone_array()) {
    add_flat(beside);
    add_payload();
  } else {
    add_flat(fields_);
  }
  if (words_.empty()) throw Error(Fault::invalid_value, "a record needs at least one field");

  Entry entry{.id_text = {}, .words = words_};
  for (const std::string_view word : words_) entry.size += word.size();
  const auto check_topic = [&](std::string_view topic) {
    if (!has_topic || topic == draft.topic->value) return false;
    const auto& names = layout_.topic_fields;
    throw Error(Fault::invalid_value,
                "the topic is " + quote(draft.topic->value) + " but the record's " +
                    (names.size() == 1 ? quote(names.front()) : "own") + " is " + quote(topic));
  };
  if (!decoder_.decode(entry, "", check_topic, [](const Record& /*record*/) {})) {
    throw Error(Fault::invalid_value, "the record cannot be published: " + decoder_.problem());
  }
  return entry;
}

void EntryEncoder::place_topic(const Field& topic, Fields beside) {
  const auto& names = layout_.topic_fields;
  std::string_view rest = topic.value;
  for (const std::string& name : std::views::reverse(names)) {
    // The first field takes any slashes that are left over.
    const std::size_t start = &name == names.data() ? 0 : rest.rfind('/') + 1;
    const Record record{
        .topic = {}, .stream = {}, .sender = {}, .id = {}, .fields = fields_, .beside = beside};
    const auto own = decoder_.topic_part(record, name);
    const std::string_view part = own ? *own : rest.substr(start);
    rest.remove_suffix(std::min(part.size() + 1, rest.size()));
    if (own) continue;
    if (part.empty()) {
      throw Error(Fault::invalid_value, "the topic " + quote(topic.value) +
                                            " has no part for the topic field " + quote(name));
    }
    const Field* const blank = find_member(fields_, name);
    if (blank != nullptr && blank->value.empty() && !blank->is_container()) {
      replace_tree(fields_, static_cast<std::size_t>(blank - fields_.data()), {});
    }
    fields_.insert(fields_.begin(), {.name = name, .value = part, .kind = topic.kind});
  }
}

void EntryEncoder::keep_whole(const std::string& records_field) {
  if (Resolver().find(fields_, records_field) == nullptr) return;
  const auto size = static_cast<std::uint32_t>(fields_.size());
  fields_.insert(
      fields_.begin(),
      {{.name = records_field, .value = {}, .kind = Kind::array, .descendants = size + 1},
       {.name = {}, .value = {}, .kind = Kind::object, .descendants = size}});
}

bool EntryEncoder::is_lone_array() const {
  if (fields_.empty() || tree_of(fields_.front()).size() < fields_.size()) return false;
  const Field& only = fields_.front();
  return only.kind == Kind::array ||
         (looks_like_records(only.value) && !looks_like_object(only.value));
}

void EntryEncoder::add_flat(Fields fields) {
  const bool each_json = layout_.payload_format == PayloadFormat::json_fields;
  for (const Field& field : Members(fields)) {
    words_.push_back(field.name);
    words_.push_back(each_json || field.is_container() ? json_text(field, arena_) : field.value);
  }
}

void EntryEncoder::add_payload() {
  payload_.clear();
  if (layout_.is_binary()) {
    write_binary(payload_, fields_, layout_.payload_format);
  } else {
    write_json(payload_, fields_);
  }
  words_.push_back(layout_.payload_field ? *layout_.payload_field : default_payload_field);
  words_.push_back(payload_.view());
}

}  // namespace fanhub
