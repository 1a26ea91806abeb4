#include "runtime/intake.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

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
  const auto gathered_before = std::ssize(gathered_);
  const auto poison_before = std::ssize(poison);
  keys_.clear();
  key_texts_.clear();
  // Newest first, so that an entry that is superseded is known to be before it is copied.
  std::vector<std::pair<EntryId, bool>> fates;
  fates.reserve(entries.size());
  for (const Entry& entry : std::views::reverse(entries)) {
    const EntryId id = entry.id();
    if (!ledger.holds(id)) fates.emplace_back(id, add(entry, id, ledger, poison));
  }
  for (const auto& [id, superseded] : std::views::reverse(fates)) ledger.enter(id, superseded);
  std::reverse(gathered_.begin() + gathered_before, gathered_.end());
  std::reverse(poison.begin() + poison_before, poison.end());
}

bool Intake::add(const Entry& entry, EntryId id, Ledger& ledger, std::deque<Poison>& poison) {
  Record record;
  record.id = id;
  record.stream = stream_;
  const auto topic = decoder_.open(entry, stream_);
  if (topic) {
    record.topic = *topic;
    record.fields = decoder_.fields();
  }
  if (auto problem = topic ? write_key(record) : decoder_.problem()) {
    poison.push_back({.id = id, .reason = std::move(*problem), .json = {}});
    return false;
  }
  if (work_.is_pipe()) {
    if (keys_.contains(key_.view())) return true;
    keys_.insert(key_texts_.keep(key_.view()));
  }
  gathered_.emplace_back(key_.view(), ledger.issue(record));
  return false;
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
