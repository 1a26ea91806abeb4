#include "record/payload.hpp"

#include <algorithm>
#include <boost/endian/conversion.hpp>

#include "base/text.hpp"
#include "record/binary_payload.hpp"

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

bool is_plain_text(std::string_view text) {
  const auto is_control = [](char c) {
    return static_cast<unsigned char>(c) < ' ' && c != '\t' && c != '\r' && c != '\n';
  };
  return std::ranges::none_of(text, is_control) && is_utf8(text);
}

}  // namespace

std::optional<PayloadPlace> find_payload(const Entry& entry, const Layout& layout) {
  auto words = entry.words;
  for (std::size_t end = words.size(); layout.payload_field && end >= 2; end -= 2) {
    if (words[end - 2] != *layout.payload_field) continue;
    return PayloadPlace{.word = &words[end - 1],
                        .body = unwrap(words[end - 1]),
                        .format = layout.payload_format,
                        .declared = true};
  }
  if (words.size() > 2 && words[words.size() - 2] == dead_letter_field) {
    words = words.first(words.size() - 2);
  }
  // NewLife appends its tracing header to whatever it writes.
  if (words.size() != 2 && (words.size() != 4 || words[2] != "traceparent")) return std::nullopt;
  PayloadPlace place{.word = &words[1],
                     .body = unwrap(words[1]),
                     .format = PayloadFormat::json,
                     .declared = false};
  // Where the stream's key is the topic, a lone empty list is a record that says so.
  const bool is_json = looks_like_records(place.body) &&
                       (!layout.topic_fields.empty() || trim_json(place.body) != "[]");
  if (is_json &&
      (layout.payload_format == PayloadFormat::json || words[0] == default_payload_field))
    return place;
  place.format = layout.payload_format;
  place.declared = true;
  return layout.is_binary() ? std::optional(place) : std::nullopt;
}

std::optional<ParseProblem> read_payload(std::string_view body, PayloadFormat format,
                                         JsonReader& json, std::vector<Field>& fields,
                                         Arena& arena) {
  if (format == PayloadFormat::msgpack || format == PayloadFormat::cbor) {
    return read_binary(body, format, fields, arena);
  }
  auto problem = json.read({.name = {}, .value = body}, fields, arena);
  if (!problem || problem->past_limit || looks_like_records(body)) return problem;
  if (!is_plain_text(trim_json(body))) return ParseProblem{.predicate = "is not text"};
  fields.push_back({.name = {}, .value = trim_json(body), .kind = Kind::untyped});
  return std::nullopt;
}

}  // namespace fanhub
