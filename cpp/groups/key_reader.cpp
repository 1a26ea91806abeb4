#include "groups/key_reader.hpp"

#include <cmath>

#include "base/text.hpp"
#include "queue/key.hpp"
#include "record/key.hpp"
#include "record/numbers.hpp"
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

KeyReader::KeyReader(const ConsumerOptions& options, const HubSettings& hub, std::string stream)
    : options_(options), decoder_(hub.layout), stream_(std::move(stream)) {}

bool KeyReader::write_key(const Record& record) {
  key_.clear();
  if (!options_.is_pipe()) {
    // Nobody reads these keys back, and a short one needs no allocation.
    // All readers that share a queue are on one thread.
    thread_local std::uint64_t serial = 0;
    key_.append({reinterpret_cast<const char*>(&++serial), sizeof serial});
    return fitted_ = true;
  }
  resolver_.clear();
  if (!options_.bare_key) KeyPart::write(key_, Tag::tuple, std::ssize(options_.key_fields));
  for (const std::string& name : options_.key_fields) {
    if (name.empty()) {
      write_part(key_, topic_field(record));
    } else if (names_topic(record, name)) {
      write_part(key_, {.name = {}, .value = record.topic});
    } else if (const auto field = resolver_.value(record, name)) {
      write_part(key_, *field);
    } else {
      problem_ = "it lacks the key's field " + quote(name) + "; its fields are " +
                 list_names(record.fields) + R"(; for one value for each topic, give key="topic")";
      return false;
    }
  }
  return fitted_ = true;
}

void KeyReader::pass_over(const Record& record) {
  if (fitted_) return;
  std::string problem = problem_;
  write_key(record);
  problem_ = std::move(problem);
}

Field KeyReader::topic_field(const Record& record) {
  const std::vector<std::string>& names = decoder_.layout().topic_fields;
  const Field* const field = names.size() == 1 ? resolver_.find(record.fields, names[0]) : nullptr;
  if (field != nullptr && same_letters(field->name, names[0]) && !field->value.empty())
    return *field;
  return {.name = {}, .value = record.topic};
}

}  // namespace fanhub
