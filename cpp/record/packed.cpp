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

std::size_t packed_size(Fields fields) {
  std::size_t size = fields.size() * sizeof(Packed::FieldHead);
  for (const Field& field : fields) size += field.name.size() + field.value.size();
  return size;
}

char* put_fields(char* at, Fields fields) {
  for (const Field& field : fields) {
    at = put_head(at, Packed::FieldHead{.name_size = narrow(field.name.size()),
                                        .extent = narrow(field.value.size()) + field.descendants,
                                        .kind = field.kind});
    at = put(put(at, field.name), field.value);
  }
  return at;
}

Field take_field(const char*& at) {
  Packed::FieldHead head{};
  std::memcpy(&head, at, sizeof head);
  Field field{.name = {at + sizeof head, head.name_size}, .value = {}, .kind = head.kind};
  field.descendants = field.is_container() ? head.extent : 0;
  field.value = {field.name.end(), head.extent - field.descendants};
  at = field.value.end();
  return field;
}

}  // namespace

void pack(Bytes& out, const Record& record) {
  const std::size_t size = sizeof(Packed::Head) + record.topic.size() + record.stream.size() +
                           record.sender.size() + packed_size(record.fields) +
                           packed_size(record.beside);
  char* at =
      put_head(out.extend(size), Packed::Head{.id = record.id,
                                              .time_rule = record.time_rule,
                                              .size = narrow(size),
                                              .topic_size = narrow(record.topic.size()),
                                              .stream_size = narrow(record.stream.size()),
                                              .sender_size = narrow(record.sender.size()),
                                              .own_fields = narrow(record.fields.size()),
                                              .index = static_cast<std::uint16_t>(record.index),
                                              .last_of_entry = record.last_of_entry,
                                              .from_payload = record.from_payload});
  at = put(put(put(at, record.topic), record.stream), record.sender);
  put_fields(put_fields(at, record.fields), record.beside);
}

std::optional<Field> Packed::find(std::string_view name) const {
  std::optional<Field> found;
  const char* at = sender().end();
  for (std::uint32_t i = 0, next_member = 0; i < head_.own_fields; ++i) {
    const Field field = take_field(at);
    if (i != next_member) continue;
    next_member += field.descendants + 1;
    if (field.name == name) found = field;
  }
  return found;
}

Record Packed::unpack(std::vector<Field>& fields) const {
  fields.clear();
  const char* const end = body_ + (head_.size - sizeof(Head));
  for (const char* at = sender().end(); at != end;) fields.push_back(take_field(at));
  return {.topic = topic(),
          .stream = stream(),
          .sender = sender(),
          .id = id(),
          .fields = Fields(fields).first(head_.own_fields),
          .beside = Fields(fields).subspan(head_.own_fields),
          .time_rule = head_.time_rule,
          .index = head_.index,
          .last_of_entry = head_.last_of_entry,
          .from_payload = head_.from_payload};
}

}  // namespace fanhub
