#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "record/decoder.hpp"
#include "record/json_writer.hpp"
#include "record/packed.hpp"

namespace fanhub {
namespace {

std::string json_of(std::span<const Field> fields) {
  Bytes out;
  write_json(out, fields);
  return std::string(out.view());
}

/// "topic json", or the problem.
std::string decode(const std::vector<std::string_view>& words, Layout layout = {}) {
  Decoder decoder(std::move(layout));
  std::string text;
  const auto describe = [&](const Record& record) {
    text = std::string(record.topic) + ' ' + json_of(record.fields);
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

}  // namespace
}  // namespace fanhub
