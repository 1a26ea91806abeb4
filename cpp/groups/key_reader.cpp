#include "groups/key_reader.hpp"

#include <cmath>

#include "base/text.hpp"
#include "queue/key.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

using queue::KeyPart;
using Tag = KeyPart::Tag;

// Values that a dict takes for one key, such as 1, 1.0 and True, must be one key here too.
void write_part(Bytes& key, const Field& field) {
  if (field.kind == Kind::integer) {
    if (const auto number = parse_number<std::int64_t>(field.value)) {
      KeyPart::write(key, Tag::integer, *number);
    } else {
      KeyPart::write(key, Tag::big_integer, field.value);
    }
  } else if (field.kind == Kind::real) {
    const double number = parse_real(field.value).value_or(NAN);
    if (std::abs(number) < 9e18 && number == std::trunc(number)) {
      KeyPart::write(key, Tag::integer, static_cast<std::int64_t>(number));
    } else {
      Arena arena;
      KeyPart::write(key, Tag::real, real_text(number, arena));
    }
  } else if (field.kind == Kind::boolean) {
    KeyPart::write(key, Tag::integer, field.value == true_text ? 1 : 0);
  } else if (field.kind == Kind::null) {
    KeyPart::write(key, Tag::none, 0);
  } else {
    KeyPart::write(key, Tag::text, field.value);
  }
}

}  // namespace

KeyReader::KeyReader(const ConsumerOptions& options, const HubSettings& hub, std::size_t stream,
                     Origin source)
    : options_(options),
      decoder_(hub.layout),
      stream_(hub.streams[stream]),
      serial_((stream << 48U) | (source == Origin::dead_letters ? std::uint64_t{1} << 47U : 0)) {}

bool KeyReader::read(const Entry& entry, EntryId id) {
  missing_ = nullptr;
  if (!decoder_.decode(entry, stream_, [this](const Record& record) { record_ = record; }))
    return false;
  record_.id = id;
  if (!write_key()) return false;
  fitted_ = true;
  return true;
}

bool KeyReader::write_key() {
  key_.clear();
  if (!options_.is_pipe()) {
    // Nobody reads these keys back, and a short one needs no allocation.
    key_.append({reinterpret_cast<const char*>(&++serial_), sizeof serial_});
    return true;
  }
  if (!options_.bare_key) KeyPart::write(key_, Tag::tuple, std::ssize(options_.key_fields));
  for (const std::string& name : options_.key_fields) {
    if (name.empty()) {
      write_part(key_, topic_field());
    } else if (const Field* const field = find_any_case(record_.fields, name)) {
      write_part(key_, *field);
    } else {
      missing_ = &name;
      return false;
    }
  }
  return true;
}

Field KeyReader::topic_field() const {
  const std::optional<std::string>& name = decoder_.layout().topic_field;
  const Field* const field = name ? find_any_case(record_.fields, *name) : nullptr;
  if (field != nullptr && !field->value.empty() && field->kind != Kind::json) return *field;
  return {.name = {}, .value = record_.topic};
}

std::string KeyReader::problem() const {
  if (missing_ == nullptr) return decoder_.problem();
  return "it lacks the key's field " + quote(*missing_) + "; its fields are " +
         list_names(record_.fields);
}

}  // namespace fanhub
