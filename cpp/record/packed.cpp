#include "record/packed.hpp"

namespace fanhub {
namespace {

// Entries are limited to far less than 4 GiB.
std::uint32_t narrow(std::size_t size) { return static_cast<std::uint32_t>(size); }

char* put(char* at, std::string_view text) { return copy_text(text, at); }

template <class Head>
char* put_head(char* at, const Head& head) {
  std::memcpy(at, &head, sizeof head);
  return at + sizeof head;
}

}  // namespace

void pack(Bytes& out, const Record& record) {
  std::size_t size =
      sizeof(Packed::Head) + record.topic.size() + record.stream.size() + record.sender.size();
  for (const Field& field : record.fields) {
    size += sizeof(Packed::FieldHead) + field.name.size() + field.value.size();
  }
  char* at = put_head(out.extend(size), Packed::Head{.id = record.id,
                                                     .size = narrow(size),
                                                     .topic_size = narrow(record.topic.size()),
                                                     .stream_size = narrow(record.stream.size()),
                                                     .sender_size = narrow(record.sender.size())});
  at = put(put(put(at, record.topic), record.stream), record.sender);
  for (const Field& field : record.fields) {
    at = put_head(at, Packed::FieldHead{.name_size = narrow(field.name.size()),
                                        .value_size = narrow(field.value.size()),
                                        .kind = field.kind});
    at = put(put(at, field.name), field.value);
  }
}

std::optional<Field> Packed::find(std::string_view name) const {
  std::optional<Field> found;
  for_each_field([&](const Field& field) {
    if (field.name == name) found = field;
  });
  return found;
}

Record Packed::unpack(std::vector<Field>& fields) const {
  fields.clear();
  for_each_field([&](const Field& field) { fields.push_back(field); });
  return {.topic = topic(), .stream = stream(), .sender = sender(), .id = id(), .fields = fields};
}

}  // namespace fanhub
