#include "record/json_reader.hpp"

#include <boost/json/basic_parser_impl.hpp>
#include <boost/system/errc.hpp>
#include <functional>
#include <limits>

#include "base/text.hpp"
#include "record/json_mend.hpp"
#include "record/numbers.hpp"

namespace fanhub {
namespace {

namespace json = boost::json;
using Code = boost::system::error_code;

/// Passes Boost.JSON's events to a TreeBuilder.
class JsonEvents {
 public:
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  void start(const Field& json, std::vector<Field>& fields, Arena& arena) {
    source_ = json.value;
    arena_ = &arena;
    parts_.clear();
    compact_size = 0;
    tree.start(json.name, fields);
  }

  static bool on_document_begin(Code& /*error*/) { return true; }
  static bool on_document_end(Code& /*error*/) { return true; }
  static bool on_comment_part(json::string_view /*text*/, Code& /*error*/) { return true; }
  static bool on_comment(json::string_view /*text*/, Code& /*error*/) { return true; }

  bool on_object_begin(Code& error) { return tree.open(Kind::object) || refuse(error); }
  bool on_array_begin(Code& error) { return tree.open(Kind::array) || refuse(error); }
  bool on_object_end(std::size_t size, Code& /*error*/) { return close(size); }
  bool on_array_end(std::size_t size, Code& /*error*/) { return close(size); }

  bool on_key_part(json::string_view text, std::size_t /*size*/, Code& /*error*/) {
    return part(text);
  }
  bool on_string_part(json::string_view text, std::size_t /*size*/, Code& /*error*/) {
    return part(text);
  }
  bool on_number_part(json::string_view text, Code& /*error*/) { return part(text); }

  bool on_key(json::string_view text, std::size_t size, Code& /*error*/) {
    compact_size += size + 3;
    tree.name(whole(text));
    return true;
  }
  bool on_string(json::string_view text, std::size_t /*size*/, Code& error) {
    compact_size += 2;
    return add(whole(text), Kind::text, error);
  }
  bool on_int64(std::int64_t /*value*/, json::string_view text, Code& error) {
    return add(whole(text), Kind::integer, error);
  }
  bool on_uint64(std::uint64_t /*value*/, json::string_view text, Code& error) {
    return add(whole(text), Kind::integer, error);
  }
  bool on_double(double /*value*/, json::string_view text, Code& error) {
    // Integers beyond 64 bits arrive here too.
    constexpr std::size_t shortest_such = 19;
    const std::string_view digits = whole(text);
    if (digits.size() < shortest_such) return add(digits, Kind::real, error);
    if (digits.size() > max_integer_digits) return refuse(error);
    return add(digits, is_canonical_integer(digits) ? Kind::integer : Kind::real, error);
  }
  bool on_bool(bool value, Code& error) {
    return add(value ? true_text : false_text, Kind::boolean, error);
  }
  bool on_null(Code& error) {
    compact_size += 4;
    return add({}, Kind::null, error);
  }

  TreeBuilder tree;
  /// How long the text is, less its blanks and what its escapes add.
  std::size_t compact_size = 0;

 private:
  static bool refuse(Code& error) {
    error = make_error_code(boost::system::errc::result_out_of_range);
    return false;
  }

  bool part(std::string_view text) {
    parts_.append(text);
    return true;
  }

  /// The text that `last` completes, at an address that outlasts the parser's buffers.
  std::string_view whole(std::string_view last) {
    const bool in_source = std::less_equal()(source_.data(), last.data()) &&
                           std::less()(last.data(), source_.data() + source_.size());
    return parts_.size() == 0 && in_source ? last : join(last);
  }

  [[gnu::noinline]] std::string_view join(std::string_view last) {
    parts_.append(last);
    const std::string_view kept = arena_->keep(parts_.view());
    parts_.clear();
    return kept;
  }

  bool add(std::string_view value, Kind kind, Code& error) {
    compact_size += value.size();
    return tree.add(value, kind) || refuse(error);
  }

  bool close(std::size_t members) {
    compact_size += members == 0 ? 2 : members + 1;
    return tree.close();
  }

  std::string_view source_;
  Arena* arena_ = nullptr;
  Bytes parts_;
};

using Parser = json::basic_parser<JsonEvents>;

json::parse_options options(bool any_bytes) {
  json::parse_options options;
  // The TreeBuilder refuses first.
  options.max_depth = max_nesting + 1;
  options.allow_invalid_utf8 = any_bytes;
  return options;
}

std::optional<ParseProblem> parse(Parser& parser, const Field& text, std::vector<Field>& fields,
                                  Arena& arena) {
  const std::size_t before = fields.size();
  Code error;
  parser.reset();
  parser.handler().start(text, fields, arena);
  const std::size_t used = parser.write_some(false, text.value.data(), text.value.size(), error);
  if (!error && used == text.value.size()) return std::nullopt;
  if (!error) error = json::error::extra_data;
  const auto limit = parser.handler().tree.passed_limit();
  fields.resize(before);
  return limit.value_or(ParseProblem{.predicate = "is not valid JSON (" + error.message() + ")"});
}

}  // namespace

std::string_view trim_json(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return without_blanks(text);
}

bool looks_like_object(std::string_view text) { return trim_json(text).starts_with('{'); }

bool looks_like_records(std::string_view text) {
  text = trim_json(text);
  if (!text.starts_with('[')) return text.starts_with('{');
  text = trim_json(text.substr(1));
  return text.starts_with('{') || text == "]";
}

struct JsonReader::Parsers {
  Parser strict{options(false)};
  Parser lenient{options(true)};
};

JsonReader::JsonReader() = default;
JsonReader::~JsonReader() = default;

std::optional<ParseProblem> JsonReader::read(Field json, std::vector<Field>& fields, Arena& arena) {
  if (!parsers_) parsers_ = std::make_unique<Parsers>();
  json.value = trim_json(json.value);
  verbatim_ = {};
  if (auto problem = parse(parsers_->strict, json, fields, arena)) {
    if (problem->past_limit) return problem;
    json.value = arena.keep(mend_json(json.value));
    return parse(parsers_->lenient, json, fields, arena);
  }
  if (parsers_->strict.handler().compact_size == json.value.size()) verbatim_ = json.value;
  return std::nullopt;
}

}  // namespace fanhub
