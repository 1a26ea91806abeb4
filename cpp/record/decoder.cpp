#include "record/decoder.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>
#include <utility>

#include "base/text.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

/// The body of FastStream's binary envelope. Anything else is its own body.
std::string_view unwrap(std::string_view value) {
  constexpr std::string_view magic =
      "\x89"
      "BIN\r\n\x1a\n";
  constexpr std::size_t offset_at = 14;
  if (!value.starts_with(magic) || value.size() < offset_at + 4) return value;
  const std::size_t offset =
      boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(value.data() + offset_at));
  return offset <= value.size() ? value.substr(offset) : value;
}

}  // namespace

Decoder::Decoder(Layout layout) : layout_(std::move(layout)), types_(layout_.types) {}

std::optional<std::string_view> Decoder::open(const Entry& entry, std::string_view stream) {
  entry_ = entry;
  flat_ = true;
  arena_.clear();
  if (entry.size > max_entry_bytes) return std::nullopt;
  if (layout_.topic_field && !layout_.payload_field) {
    const auto topic = flat_value(*layout_.topic_field);
    if (topic && !topic->empty()) return topic;
  }
  return open_fields(stream);
}

std::optional<std::string_view> Decoder::open_fields(std::string_view stream) {
  payload_problem_.reset();
  const auto named = layout_.payload_field ? flat_value(*layout_.payload_field) : std::nullopt;
  if (const auto payload = named ? named : only_value()) {
    const std::string_view body = unwrap(*payload);
    if (named || looks_like_object(body)) {
      payload_problem_ = json_.read(body, fields_, arena_);
      if (named && payload_problem_) return std::nullopt;
      flat_ = payload_problem_.has_value();
    }
  }
  if (!layout_.topic_field) return stream;
  if (!flat_) {
    if (const auto topic = find_topic(fields_, *layout_.topic_field)) return topic;
  }
  split_flat(siblings_);
  return find_topic(siblings_, *layout_.topic_field);
}

std::span<const Field> Decoder::fields() {
  if (flat_) split_flat(fields_);
  types_.apply(fields_, flat_, arena_);
  return fields_;
}

std::string Decoder::problem() const {
  if (entry_.size > max_entry_bytes) return oversize_problem(entry_.size);
  if (payload_problem_) return "its payload " + *payload_problem_;
  const bool holds_json = flat_ && std::ranges::any_of(siblings_, looks_like_object, &Field::value);
  return "it has no topic in topic_field=" + quote(layout_.topic_field.value_or("")) +
         "; its fields are " + list_names(flat_ ? siblings_ : fields_) +
         (holds_json ? "; if the record is the JSON in one of them, name it in payload_field" : "");
}

std::optional<std::string_view> Decoder::topic_in(std::span<const Field> fields) {
  arena_.clear();
  return layout_.topic_field ? find_topic(fields, *layout_.topic_field) : std::nullopt;
}

std::optional<std::string_view> Decoder::flat_value(std::string_view name) const {
  for (std::size_t end = entry_.words.size(); end >= 2; end -= 2) {
    if (entry_.words[end - 2] == name) return entry_.words[end - 1];
  }
  return std::nullopt;
}

std::optional<std::string_view> Decoder::only_value() const {
  auto words = entry_.words;
  if (words.size() > 2 && words[words.size() - 2] == dead_letter_field) {
    words = words.first(words.size() - 2);
  }
  // NewLife appends its tracing header to whatever it writes.
  if (words.size() == 2 || (words.size() == 4 && words[2] == "traceparent")) return words[1];
  return std::nullopt;
}

void Decoder::split_flat(std::vector<Field>& fields) const {
  fields.resize(entry_.words.size() / 2);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    fields[i] = {.name = entry_.words[2 * i], .value = entry_.words[(2 * i) + 1]};
  }
}

std::optional<std::string_view> Decoder::find_topic(std::span<const Field> fields,
                                                    std::string_view path) {
  // A name may have dots of its own, so the whole path is tried before its first step.
  const Field* field = nullptr;
  while ((field = find_any_case(fields, path)) == nullptr) {
    const Field* parent = find_any_case(fields, take_until(path, '.'));
    if (parent == nullptr || json_.read(parent->value, nested_, arena_)) return std::nullopt;
    fields = nested_;
  }
  if (field->value.empty() || field->kind == Kind::json) return std::nullopt;
  // pandas writes the integers of a column with holes so.
  const bool whole = field->kind == Kind::real && field->value.ends_with(".0");
  return field->value.substr(0, field->value.size() - (whole ? 2 : 0));
}

}  // namespace fanhub
