#include "record/rejection.hpp"

#include <optional>
#include <vector>

#include "base/text.hpp"
#include "record/binary_payload.hpp"
#include "record/quote.hpp"
#include "record/resolver.hpp"

namespace fanhub {
namespace {

/// The value of `payload_format` that would find records in the text.
std::optional<std::string> format_of(std::string_view body) {
  if (looks_like_records(body)) return "json";
  // Trying costs as much as reading, and a stream may hold nothing but such entries.
  constexpr std::size_t most_bytes = std::size_t{64} << 10;
  if (body.size() > most_bytes || is_utf8(body)) return std::nullopt;
  for (const PayloadFormat format : {PayloadFormat::msgpack, PayloadFormat::cbor}) {
    std::vector<Field> fields;
    Arena arena;
    if (!read_binary(body, format, fields, arena) && fields.front().is_container()) {
      return format == PayloadFormat::cbor ? "cbor" : "msgpack";
    }
  }
  return std::nullopt;
}

std::string advise(std::string_view option, std::string_view value) {
  return "; " + std::string(option) + '=' + quote(value) + " may read it";
}

/// The option that would lead to a field called `name` inside `fields`, whose path is `parent`.
std::optional<std::string> advise_path(Fields fields, const std::string& parent,
                                       std::string_view name, Resolver& resolver) {
  constexpr std::size_t longest = 200;
  for (const Field& field : Members(fields)) {
    if (!field.is_container() || parent.size() + field.name.size() > longest) continue;
    const std::string path = parent + std::string(field.name);
    if (field.kind == Kind::array) {
      if (resolver.find(inside(field), '.' + std::string(name)) != nullptr)
        return advise("records_field", path);
    } else if (const Field* const found = resolver.find(inside(field), name)) {
      return advise("topic_field", path + '.' + std::string(found->name));
    } else if (auto advice = advise_path(inside(field), path + '.', name, resolver)) {
      return advice;
    }
  }
  return std::nullopt;
}

std::string advise_on_topic(const Record& record, std::string_view path, const Layout& layout) {
  for (const Field& field : Members(record.from_payload ? Fields() : record.fields)) {
    const auto format = field.is_text() ? format_of(field.value) : std::nullopt;
    if (!format) continue;
    const bool alone = record.fields.size() == 1;
    if (alone && format != "json") return advise("payload_format", *format);
    if (alone) continue;
    const std::string also = format == "json" ? "" : " with payload_format=" + quote(*format);
    return "; if the record is in " + quote(field.name) + ", name it in payload_field" + also;
  }
  Resolver resolver;
  const auto advice =
      layout.records_field ? std::nullopt : advise_path(record.fields, "", path, resolver);
  return advice.value_or("; fanhub.inspect suggests options");
}

}  // namespace

std::string describe_bad_payload(std::string_view body, const ParseProblem& problem,
                                 const Layout& layout) {
  std::string text = "its payload " + problem.predicate;
  if (problem.past_limit) return text;
  if (body.starts_with("\x1F\x8B")) return text + "; it is compressed with gzip";
  const auto format = format_of(body);
  if (format && (format != "json" || layout.is_binary()))
    return text + advise("payload_format", *format);
  if (is_utf8(body)) return text + "; it is " + quote(body);
  return text + "; it is " + std::to_string(body.size()) + " bytes in no known format";
}

std::string describe_missing_topic(const Record& record, std::string_view path,
                                   const Layout& layout) {
  const bool one_of_several = record.index > 0 || !record.last_of_entry;
  const std::string subject =
      one_of_several ? "its record " + std::to_string(record.index + 1) : "it";
  return subject + " has no topic in topic_field=" + quote(path) + "; its fields are " +
         list_names(record.fields) +
         (record.beside.empty() ? "" : ", and beside the payload " + list_names(record.beside)) +
         advise_on_topic(record, path, layout);
}

}  // namespace fanhub
