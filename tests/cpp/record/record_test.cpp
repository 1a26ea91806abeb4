#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "record/decoder.hpp"
#include "record/json_writer.hpp"
#include "record/numbers.hpp"
#include "record/packed.hpp"

namespace fanhub {
namespace {

std::string json_of(Fields fields) {
  Bytes out;
  write_json(out, fields);
  return std::string(out.view());
}

/// "topic json", or the problem.
std::string decode(const std::vector<std::string_view>& words, Layout layout = {}) {
  Decoder decoder(std::move(layout));
  std::string text;
  const auto describe = [&](const Record& record) {
    Bytes json;
    write_json(json, record);
    EXPECT_EQ(json.view(), json_of(record.fields));
    text += (text.empty() ? "" : "; ") + std::string(record.topic) + ' ' + std::string(json.view());
  };
  return decoder.decode({.id_text = "1-1", .words = words}, "key", describe) ? text
                                                                             : decoder.problem();
}

TEST(Record, OnlyCanonicalIntegersAreTypedByDefault) {
  for (const std::string text : {"007", "+7", "-0", "7.0", " 7", "", "-", "1e3"}) {
    EXPECT_EQ(decode({"DeviceId", "a", "Id", text}), R"(a {"DeviceId":"a","Id":")" + text + "\"}");
  }
  EXPECT_EQ(decode({"Id", "-123456789012345678901234567890", "DeviceId", "0"}),
            R"(0 {"Id":-123456789012345678901234567890,"DeviceId":0})");
}

TEST(Record, RealsAreWrittenAsPythonWritesThem) {
  Arena arena;
  for (const char* text : {"0.0", "-0.0", "21.5", "100000.0", "0.0001", "1e-05", "1e+16", "inf",
                           "9999999999999998.0", "-1.7976931348623157e+308", "5e-324", "nan"}) {
    EXPECT_EQ(real_text(parse_real(text).value_or(-1), arena), text);
  }
}

TEST(Record, PayloadsKeepTheirDigitsAndOrder) {
  EXPECT_EQ(
      decode({"body",
              R"( {"z": 1.10, "DeviceId": 18446744073709551616, "a": [1E3, {"\u00e9": -0}]} )"}),
      R"(18446744073709551616 {"z":1.10,"DeviceId":18446744073709551616,"a":[1E3,{"é":-0}]})");
}

TEST(Record, NanIsNullOutsideStringsOnly) {
  EXPECT_EQ(decode({"b", R"({"DeviceId":"NaN \" NaN","v":[NaN,-Infinity],"w":Infinity})"}),
            R"(NaN " NaN {"DeviceId":"NaN \" NaN","v":[null,null],"w":null})");
}

TEST(Record, HalfASurrogatePairIsReplaced) {
  EXPECT_EQ(decode({"b", R"({"DeviceId":7.0,"v":"\ud83d\ude00\ud83d \uDE00\\ud83d"})"}),
            "7 {\"DeviceId\":7.0,\"v\":\"\U0001F600\uFFFD \uFFFD\\\\ud83d\"}");
}

TEST(Record, DepthHasAnExactLimit) {
  const auto nested = [](std::size_t depth) {
    return R"({"DeviceId":1,"a":)" + std::string(depth - 1, '[') + std::string(depth - 1, ']') +
           '}';
  };
  EXPECT_EQ(decode({"b", nested(64)}), "1 " + nested(64));
  EXPECT_EQ(decode({"b", nested(65)}), "its payload nests deeper than the limit of 64 levels");
}

TEST(Record, AnyBytesBecomeValidJsonAndSurvivePacking) {
  std::mt19937 random(1);
  constexpr std::string_view alphabet("ab \"\\\n\0\x7f\x80\xc3\xa9\xe6\xb8\xf0\x9f\xed\xff", 17);
  for (int i = 0; i < 5000; ++i) {
    std::string text(random() % 70, ' ');
    for (char& c : text) c = random() % 4 == 0 ? alphabet[random() % alphabet.size()] : 'x';
    const std::vector<Field> fields{{.name = text, .value = text}};
    const std::string expected =
        nlohmann::json{{text, text}}.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    EXPECT_EQ(nlohmann::json::parse(json_of(fields)), nlohmann::json::parse(expected));

    Bytes packed;
    pack(packed, {.topic = "t", .stream = "", .sender = "", .id = {}, .fields = fields});
    EXPECT_EQ(Packed(packed.data()).find(text).value_or(Field{}).value, text);
  }
}

TEST(Record, DamagedPayloadsAreRejectedOrComeOutAsValidJson) {
  std::mt19937 random(1);
  const std::string good =
      R"({"DeviceId":7,"a":{"b":[1.5e3,true,null,"x\n\u00e9"]},"c":-12,"d":""})";
  int accepted = 0;
  for (int i = 0; i < 20'000; ++i) {
    std::string text = good;
    text[random() % text.size()] = good[random() % good.size()];
    const std::string result = decode({"body", text});
    if (result.starts_with("it")) continue;
    ++accepted;
    const std::string json = result.substr(result.find(' ') + 1);
    EXPECT_EQ(nlohmann::json::parse(json), nlohmann::json::parse(text)) << text;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Record, ElementsInheritWhatTheyLackOfTheirEnvelope) {
  Layout layout;
  layout.records_field = "in.all";
  EXPECT_EQ(
      decode({"b", R"({"DeviceId":1,"in":{"a":1,"all":[{"v":1},{"DeviceId":2},3],"z":[]},"v":0})"},
             layout),
      R"(1 {"DeviceId":1,"in":{"a":1,"z":[]},"v":1}; )"
      R"(2 {"in":{"a":1,"z":[]},"v":0,"DeviceId":2}; )"
      R"(1 {"DeviceId":1,"in":{"a":1,"z":[]},"v":0,"Value":3})");
  EXPECT_EQ(decode({"b", R"({"DeviceId":1,"in":{"all":[]}})"}, layout), "");
  EXPECT_EQ(decode({"b", R"({"DeviceId":1})"}, layout), R"(1 {"DeviceId":1})");
}

TEST(Record, TheLongestNameWinsAtEachStepOfAPath) {
  const auto topic = [](std::string path, std::string_view json) {
    Layout layout;
    layout.topic_fields = {std::move(path)};
    return decode({"b", json}, layout).substr(0, 2);
  };
  EXPECT_EQ(topic("a.b", R"({"a.b":1,"a":{"b":2}})"), "1 ");
  EXPECT_EQ(topic("a.b.c", R"({"a.b":{"c":1},"a":{"b.c":2,"b":{"c":3}}})"), "1 ");
  EXPECT_EQ(topic("a.b.c", R"({"a.b":{"x":1},"a":{"b.c":2,"b":{"c":3}}})"), "2 ");
  EXPECT_EQ(topic("a.b", R"({"A.B":1,"a":{"b":2}})"), "2 ");
  EXPECT_EQ(topic("a.1.b", R"({"A":[{"b":1},{"B":2}]})"), "2 ");
  EXPECT_EQ(topic("a.b", R"({"a":"{\"b\":4}"})"), "4 ");
  EXPECT_EQ(topic("a.2", R"({"a":[1,2]})"), "it");
}

TEST(Record, BinaryFormatsReadAsTheirJsonDoes) {
  const std::string json =
      R"({"DeviceId":7,"a":{"b":[1.5,true,null,"é",-3,{}]},"c":18446744073709551615})";
  const auto document = nlohmann::ordered_json::parse(json);
  for (const PayloadFormat format : {PayloadFormat::msgpack, PayloadFormat::cbor}) {
    Layout layout;
    layout.payload_format = format;
    const auto bytes = format == PayloadFormat::cbor ? nlohmann::ordered_json::to_cbor(document)
                                                     : nlohmann::ordered_json::to_msgpack(document);
    const std::string payload(bytes.begin(), bytes.end());
    EXPECT_EQ(decode({"b", payload}, layout), "7 " + json);
    for (std::size_t size = 0; size < payload.size(); ++size) {
      EXPECT_TRUE(decode({"b", payload.substr(0, size)}, layout).starts_with("its payload cannot"));
    }
  }
}

TEST(Record, NoRunOfBytesExhaustsTheStack) {
  for (const PayloadFormat format : {PayloadFormat::msgpack, PayloadFormat::cbor}) {
    Layout layout;
    layout.payload_format = format;
    for (int byte = 0; byte < 256; ++byte) {
      const std::string run(300'000, static_cast<char>(byte));
      EXPECT_TRUE(decode({"b", run}, layout).starts_with("it")) << byte;
      EXPECT_TRUE(decode({"b", "\xA1" + run}, layout).starts_with("it")) << byte;
    }
  }
}

}  // namespace
}  // namespace fanhub
