#include "record/binary_payload.hpp"

#include <boost/endian/conversion.hpp>
#include <iterator>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/json_reader.hpp"
#include "record/numbers.hpp"
#include "record/quote.hpp"
#include "record/timestamp.hpp"

namespace fanhub {
namespace {

using Document = nlohmann::ordered_json;

/// What the parser has yet to read. Its events may change that.
struct Input {
  /// A byte that comes before the rest.
  std::optional<char> inserted;
  std::string_view rest;
};

struct InputIterator {
  // NOLINTBEGIN(readability-identifier-naming): the standard's names
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;
  // NOLINTEND(readability-identifier-naming)

  char operator*() const { return input->inserted ? *input->inserted : input->rest.front(); }
  InputIterator& operator++() {
    if (!std::exchange(input->inserted, std::nullopt)) input->rest.remove_prefix(1);
    return *this;
  }
  /// It is compared only with the end.
  bool operator==(const InputIterator& /*end*/) const {
    return !input->inserted && input->rest.empty();
  }

  Input* input;
};

/// MessagePack's timestamp extension, in its three sizes.
std::optional<Timestamp> timestamp_in(const Document::binary_t& bytes) {
  namespace endian = boost::endian;
  constexpr unsigned timestamp_type = 255;
  constexpr unsigned second_bits = 34;
  if (!bytes.has_subtype() || bytes.subtype() != timestamp_type) return std::nullopt;
  if (bytes.size() == 4) return scaled(endian::load_big_u32(bytes.data()), second);
  if (bytes.size() == 12) {
    return scaled(endian::load_big_s64(bytes.data() + 4), second,
                  endian::load_big_u32(bytes.data()));
  }
  if (bytes.size() != 8) return std::nullopt;
  const std::uint64_t both = endian::load_big_u64(bytes.data());
  return scaled(static_cast<std::int64_t>(both % (std::uint64_t{1} << second_bits)), second,
                static_cast<Timestamp>(both >> second_bits));
}

/// Passes nlohmann/json's events to a TreeBuilder.
class BinaryEvents {
 public:
  BinaryEvents(std::string_view payload, PayloadFormat format, Arena& arena)
      : input{.inserted = {}, .rest = payload},
        is_cbor_(format == PayloadFormat::cbor),
        arena_(arena) {}

  bool null() { return add({}, Kind::null); }
  bool boolean(bool value) { return add(value ? true_text : false_text, Kind::boolean); }
  bool number_integer(std::int64_t value) { return add_integer(value); }
  bool number_unsigned(std::uint64_t value) { return add_integer(value); }
  bool number_float(double value, const std::string& /*text*/) {
    return add(real_text(value, arena_), Kind::real);
  }
  bool string(const std::string& text) { return add(arena_.keep(text), Kind::text); }
  bool binary(const Document::binary_t& bytes) {
    if (const auto time = is_cbor_ ? std::nullopt : timestamp_in(bytes))
      return string(iso_text(*time));
    return add(arena_.keep({reinterpret_cast<const char*>(bytes.data()), bytes.size()}),
               Kind::text);
  }
  bool key(const std::string& text) {
    tree.name(arena_.keep(std::exchange(integer_key_, std::nullopt).value_or(text)));
    --keys_left_.back();
    return before_item();
  }
  bool start_object(std::size_t size) { return open(Kind::object, size); }
  bool start_array(std::size_t /*size*/) { return open(Kind::array, 0); }
  bool end_object() {
    keys_left_.pop_back();
    return tree.close() && after_value();
  }
  bool end_array() { return end_object(); }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const std::exception& error) {
    // The message begins with the exception's name and number.
    const std::string_view message = error.what();
    why = message.substr(std::min(message.rfind(": ") + 2, message.size()));
    return false;
  }

  /// nlohmann/json refuses CBOR's tags for times, and recurses without limit on other tags and on
  /// strings in chunks. So this passes over each tag, and refuses such strings.
  bool before_item() {
    constexpr unsigned char first_tag = 0xC0;
    constexpr unsigned char first_long_tag = 0xD8;
    constexpr unsigned char last_tag = 0xDB;
    for (std::string_view& rest = input.rest; is_cbor_ && !rest.empty();) {
      const auto head = static_cast<unsigned char>(rest.front());
      if (head == 0x5F || head == 0x7F) why = "a string in chunks is not supported";
      if (head < first_tag || head > last_tag) break;
      const std::size_t size = head < first_long_tag ? 1 : 1 + (1U << (head - first_long_tag));
      rest.remove_prefix(std::min(size, rest.size()));
    }
    return why.empty();
  }

  TreeBuilder tree;
  Input input;
  std::string why;

 private:
  bool add(std::string_view value, Kind kind) { return tree.add(value, kind) && after_value(); }

  bool open(Kind kind, std::size_t keys) {
    keys_left_.push_back(keys);
    return tree.open(kind) && after_value();
  }

  /// Firmware saves bytes with integer keys, which nlohmann/json refuses. So one that comes next is
  /// read here, and the parser gets an empty string in its place.
  bool after_value() {
    if (!before_item()) return false;
    if (keys_left_.empty() || keys_left_.back() == 0 || input.rest.empty()) return true;
    const auto head = static_cast<unsigned char>(input.rest.front());
    if (is_cbor_ ? head >= 0x40 : head >= 0x80 && head < 0xE0 && (head < 0xCC || head > 0xD3))
      return true;
    const InputIterator from{&input};
    const Document key = is_cbor_ ? Document::from_cbor(from, from, false, false)
                                  : Document::from_msgpack(from, from, false, false);
    if (key.is_discarded()) why = "a key is not valid";
    integer_key_ = key.dump();
    input.inserted = is_cbor_ ? '\x60' : '\xA0';
    return why.empty();
  }

  template <class Integer>
  bool add_integer(Integer value) {
    std::array<char, 24> digits{};
    const char* const end = std::to_chars(digits.begin(), digits.end(), value).ptr;
    return add(arena_.keep({digits.data(), end}), Kind::integer);
  }

  bool is_cbor_;
  Arena& arena_;
  /// For each container that is open. An array has none, and a map of unknown size very many.
  std::vector<std::size_t> keys_left_;
  std::optional<std::string> integer_key_;
};

Document document_of(const Field& field);

Document map_of(Fields fields) {
  Document::object_t map;
  // Its own `emplace` would search for each name.
  for (const Field& field : Members(fields)) map.emplace_back(field.name, document_of(field));
  return map;
}

Document document_of(const Field& field) {
  switch (field.kind) {
    case Kind::integer:
      if (const auto number = parse_number<std::int64_t>(field.value)) return *number;
      if (const auto number = parse_number<std::uint64_t>(field.value)) return *number;
      throw Error(Fault::invalid_value, "payload_format has no room for the integer " +
                                            quote(field.value) + "; publish it as text");
    case Kind::real:
      return parse_real(field.value).value_or(NAN);
    case Kind::boolean:
      return field.value == true_text;
    case Kind::null:
      return nullptr;
    case Kind::json: {
      std::vector<Field> tree;
      Arena arena;
      if (const auto problem = JsonReader().read(field, tree, arena)) {
        throw Error(Fault::invalid_value,
                    "the field " + quote(field.name) + ' ' + problem->predicate);
      }
      return document_of(tree.front());
    }
    case Kind::object:
      return map_of(inside(field));
    case Kind::array: {
      Document::array_t elements;
      for (const Field& element : Members(inside(field))) elements.push_back(document_of(element));
      return elements;
    }
    default:
      if (is_utf8(field.value)) return field.value;
      return Document::binary({field.value.begin(), field.value.end()});
  }
}

}  // namespace

std::optional<ParseProblem> read_binary(std::string_view payload, PayloadFormat format,
                                        std::vector<Field>& fields, Arena& arena) {
  const bool is_cbor = format == PayloadFormat::cbor;
  const std::size_t before = fields.size();
  BinaryEvents events(payload, format, arena);
  events.tree.start({}, fields);
  const InputIterator input{&events.input};
  using Name = Document::input_format_t;
  if (events.before_item() &&
      Document::sax_parse(input, input, &events, is_cbor ? Name::cbor : Name::msgpack)) {
    return std::nullopt;
  }
  const auto limit = events.tree.passed_limit();
  fields.resize(before);
  const std::string name = is_cbor ? "CBOR" : "MessagePack";
  return limit.value_or(
      ParseProblem{.predicate = "cannot be read as " + name + " (" + events.why + ")"});
}

void write_binary(Bytes& out, Fields fields, PayloadFormat format) {
  const Document map = map_of(fields);
  const auto bytes =
      format == PayloadFormat::cbor ? Document::to_cbor(map) : Document::to_msgpack(map);
  out.append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace fanhub
