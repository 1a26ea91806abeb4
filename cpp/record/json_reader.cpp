#include "record/json_reader.hpp"

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <functional>
#include <limits>

#include "record/json_mend.hpp"
#include "record/json_writer.hpp"
#include "record/types.hpp"

namespace fanhub {
namespace {

namespace json = boost::json;
using Code = boost::system::error_code;

std::string_view from_first_token(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// Turns the top object's members into fields, and writes what is nested back out as strict JSON.
class Splitter {
 public:
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;

  void start(std::string_view source, std::vector<Field>& fields, Arena& arena) {
    source_ = source;
    fields_ = &fields;
    arena_ = &arena;
    depth_ = 0;
    fields.clear();
    parts_.clear();
    nested_.clear();
  }

  static bool on_document_begin(Code& /*error*/) { return true; }
  static bool on_document_end(Code& /*error*/) { return true; }
  static bool on_comment_part(json::string_view /*text*/, Code& /*error*/) { return true; }
  static bool on_comment(json::string_view /*text*/, Code& /*error*/) { return true; }

  bool on_object_begin(Code& /*error*/) { return open('{'); }
  bool on_array_begin(Code& /*error*/) { return open('['); }
  bool on_object_end(std::size_t /*size*/, Code& /*error*/) { return close('}'); }
  bool on_array_end(std::size_t /*size*/, Code& /*error*/) { return close(']'); }

  bool on_key_part(json::string_view text, std::size_t /*size*/, Code& /*error*/) {
    return part(text);
  }
  bool on_string_part(json::string_view text, std::size_t /*size*/, Code& /*error*/) {
    return part(text);
  }
  bool on_number_part(json::string_view text, Code& /*error*/) { return part(text); }

  bool on_key(json::string_view text, std::size_t /*size*/, Code& /*error*/) {
    if (depth_ == 1) {
      name_ = whole(text);
    } else {
      separate();
      write_json_string(nested_, whole(text));
      nested_.push_back(':');
    }
    return true;
  }
  bool on_string(json::string_view text, std::size_t /*size*/, Code& /*error*/) {
    if (depth_ == 1) return add(whole(text), Kind::text);
    separate();
    write_json_string(nested_, whole(text));
    return true;
  }
  bool on_int64(std::int64_t /*value*/, json::string_view text, Code& /*error*/) {
    return scalar(whole(text), Kind::integer);
  }
  bool on_uint64(std::uint64_t /*value*/, json::string_view text, Code& /*error*/) {
    return scalar(whole(text), Kind::integer);
  }
  // Integers beyond 64 bits arrive here too.
  bool on_double(double /*value*/, json::string_view text, Code& error) {
    const std::string_view digits = whole(text);
    if (digits.size() > max_integer_digits) {
      error = make_error_code(boost::system::errc::result_out_of_range);
      return false;
    }
    return scalar(digits, is_canonical_integer(digits) ? Kind::integer : Kind::real);
  }
  bool on_bool(bool value, Code& /*error*/) {
    if (depth_ == 1) return add(value ? true_text : false_text, Kind::boolean);
    return scalar(value ? "true" : "false", Kind::boolean);
  }
  bool on_null(Code& /*error*/) { return scalar(depth_ == 1 ? "" : "null", Kind::null); }

 private:
  bool part(std::string_view text) {
    parts_.append(text);
    return true;
  }

  /// The text that `last` completes, at an address that outlasts the parser's buffers.
  std::string_view whole(std::string_view last) {
    const bool in_source = std::less_equal()(source_.data(), last.data()) &&
                           std::less()(last.data(), source_.data() + source_.size());
    if (parts_.size() == 0 && in_source) return last;
    parts_.append(last);
    return take(parts_);
  }

  std::string_view take(Bytes& buffer) {
    const std::string_view kept = arena_->keep(buffer.view());
    buffer.clear();
    return kept;
  }

  bool add(std::string_view value, Kind kind) {
    fields_->push_back({.name = name_, .value = value, .kind = kind});
    return true;
  }

  bool scalar(std::string_view text, Kind kind) {
    if (depth_ == 1) return add(text, kind);
    separate();
    nested_.append(text);
    return true;
  }

  void separate() {
    if (nested_.size() == 0) return;
    const char last = nested_.view().back();
    if (last != '{' && last != '[' && last != ':') nested_.push_back(',');
  }

  bool open(char bracket) {
    if (++depth_ == 1) return true;
    separate();
    nested_.push_back(bracket);
    return true;
  }

  bool close(char bracket) {
    if (--depth_ == 0) return true;
    nested_.push_back(bracket);
    return depth_ > 1 || add(take(nested_), Kind::json);
  }

  std::string_view source_;
  std::vector<Field>* fields_ = nullptr;
  Arena* arena_ = nullptr;
  std::size_t depth_ = 0;
  std::string_view name_;
  Bytes parts_;
  Bytes nested_;
};

json::parse_options options() {
  json::parse_options options;
  options.max_depth = max_json_depth;
  options.allow_invalid_utf8 = true;
  return options;
}

}  // namespace

bool looks_like_object(std::string_view text) { return from_first_token(text).starts_with('{'); }

struct JsonReader::Parser {
  json::basic_parser<Splitter> parser{options()};

  Code run(std::string_view text, std::vector<Field>& fields, Arena& arena) {
    Code error;
    parser.reset();
    parser.handler().start(text, fields, arena);
    const std::size_t used = parser.write_some(false, text.data(), text.size(), error);
    if (!error && used < text.size()) error = json::error::extra_data;
    return error;
  }
};

JsonReader::JsonReader() : parser_(std::make_unique<Parser>()) {}
JsonReader::~JsonReader() = default;

std::optional<std::string> JsonReader::read(std::string_view json, std::vector<Field>& fields,
                                            Arena& arena) {
  json = from_first_token(json);
  if (!json.starts_with('{')) return "is not a JSON object";
  Code error = parser_->run(json, fields, arena);
  if (error && error != json::error::too_deep) {
    error = parser_->run(arena.keep(mend_json(json)), fields, arena);
  }
  if (!error) return std::nullopt;
  if (error == json::error::too_deep) {
    return "nests deeper than the limit of " + std::to_string(max_json_depth) + " levels";
  }
  return "is not valid JSON (" + error.message() + ")";
}

}  // namespace fanhub
