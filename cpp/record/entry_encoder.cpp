#include "record/entry_encoder.hpp"

#include <utility>

#include "base/error.hpp"
#include "record/json_writer.hpp"
#include "record/quote.hpp"

namespace fanhub {

EntryEncoder::EntryEncoder(Layout layout) : decoder_(std::move(layout)) {}

Entry EntryEncoder::encode(const std::optional<Field>& topic, std::span<const Field> fields) {
  const Layout& layout = decoder_.layout();
  fields_.assign(fields.begin(), fields.end());
  if (layout.topic_field) place_topic(topic, *layout.topic_field);

  words_.clear();
  if (layout.payload_field) {
    payload_.clear();
    write_json(payload_, fields_);
    words_ = {*layout.payload_field, payload_.view()};
  } else {
    for (const Field& field : fields_) {
      words_.push_back(field.name);
      words_.push_back(field.value);
    }
  }
  if (words_.empty()) throw Error(Fault::invalid_value, "a record needs at least one field");

  Entry entry{.id_text = {}, .words = words_};
  for (const std::string_view word : words_) entry.size += word.size();
  if (!decoder_.decode(entry, "", [](auto /*topic*/) { return false; }, [](auto /*record*/) {})) {
    throw Error(Fault::invalid_value, "the record cannot be published: " + decoder_.problem());
  }
  return entry;
}

void EntryEncoder::place_topic(const std::optional<Field>& topic, const std::string& name) {
  if (!topic) return;
  const auto own = decoder_.topic_in(fields_);
  if (!own) {
    std::erase_if(fields_, [&](const Field& f) { return f.name == name && f.value.empty(); });
    fields_.insert(fields_.begin(), {.name = name, .value = topic->value, .kind = topic->kind});
  } else if (*own != topic->value) {
    throw Error(Fault::invalid_value, "the topic is " + quote(topic->value) + " but the record's " +
                                          quote(name) + " is " + quote(*own));
  }
}

}  // namespace fanhub
