#include "runtime/intake.hpp"

#include <cmath>

#include "base/text.hpp"
#include "queue/key.hpp"
#include "record/json_writer.hpp"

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

void Intake::add(std::span<const Entry> entries, Ledger& ledger, std::deque<Poison>& poison) {
  for (const Entry& entry : entries) {
    Record record;
    record.id = entry.id();
    record.stream = stream_;
    if (!ledger.hold(record.id)) continue;
    const auto topic = decoder_.open(entry, stream_);
    if (topic) {
      record.topic = *topic;
      record.fields = decoder_.fields();
    }
    if (auto problem = topic ? write_key(record) : decoder_.problem()) {
      poison.push_back({.id = record.id, .reason = std::move(*problem), .json = {}});
    } else {
      gathered_.emplace_back(key_.view(), ledger.issue(record));
    }
  }
}

std::optional<std::string> Intake::write_key(const Record& record) {
  key_.clear();
  if (!work_.is_pipe()) {
    // Nobody reads these keys back, and a short one needs no allocation.
    key_.append({reinterpret_cast<const char*>(&++serial_), sizeof serial_});
    return std::nullopt;
  }
  if (!work_.bare_key) KeyPart::write(key_, Tag::tuple, std::ssize(work_.key_fields));
  for (const std::string& name : work_.key_fields) {
    const Field* const field = find_any_case(record.fields, name);
    if (field == nullptr) return "it lacks the key's field " + quote(name);
    write_part(key_, *field);
  }
  return std::nullopt;
}

void Intake::hand_over() {
  if (!gathered_.empty()) work_.queue->put_all(gathered_);
  gathered_.clear();
}

}  // namespace fanhub
