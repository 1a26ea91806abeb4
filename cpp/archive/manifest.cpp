#include "archive/manifest.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/hex.hpp>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/quote.hpp"

namespace fanhub::archive {
namespace {

using Json = nlohmann::json;

constexpr int archive_format = 1;

EntryId id_in(const Json& object, const char* name) {
  const auto id = EntryId::parse(object.value(name, "0-0"));
  if (!id) throw Error(Fault::invalid_value, "its manifest has an id that is not valid");
  return *id;
}

Manifest::Stream read_stream(const Json& item) {
  Manifest::Stream stream{.after = id_in(item, "after"),
                          .first = id_in(item, "first"),
                          .last = id_in(item, "last"),
                          .ended = item.value("ended", false)};
  if (const EntryId through = id_in(item, "through"))
    stream.mark = {.id = through, .count = item.value("count", unknown_count)};
  for (const Json& gap : item.value("gaps", Json::array())) {
    stream.gaps.push_back({.after = id_in(gap, "after"),
                           .until = id_in(gap, "until"),
                           .reason = gap.at("reason").get<std::string>()});
  }
  return stream;
}

Json write_stream(const std::string& key, const Manifest::Stream& stream) {
  Json item{{"stream", stream_name(key)},
            {"after", stream.after.text()},
            {"through", stream.mark.id.text()}};
  if (!is_utf8(key)) item["hex"] = true;
  if (stream.mark.counted()) item["count"] = stream.mark.count;
  if (stream.first) item.update({{"first", stream.first.text()}, {"last", stream.last.text()}});
  if (stream.ended) item["ended"] = true;
  for (const Manifest::Gap& gap : stream.gaps) {
    item["gaps"].push_back(
        {{"after", gap.after.text()}, {"until", gap.until.text()}, {"reason", gap.reason}});
  }
  return item;
}

}  // namespace

Manifest Manifest::parse(std::string_view json) try {
  const Json given = Json::parse(json);
  if (given.at("format") != archive_format) {
    throw Error(Fault::invalid_value, "it has the format " + quote(given.at("format").dump()) +
                                          ", which needs a later fanhub");
  }
  Manifest manifest{.day = given.at("day").get<std::int64_t>(),
                    .topic_options = given.at("topic_options").dump(),
                    .streams = {}};
  for (const Json& item : given.at("streams")) {
    const auto name = item.at("stream").get<std::string>();
    manifest.streams[item.value("hex", false) ? boost::algorithm::unhex(name) : name] =
        read_stream(item);
  }
  return manifest;
} catch (const Error&) {
  throw;
} catch (const std::exception&) {
  throw Error(Fault::invalid_value, "its manifest is not valid");
}

std::string Manifest::text() const {
  Json items = Json::array();
  for (const auto& [key, stream] : streams) items.push_back(write_stream(key, stream));
  return Json{{"format", archive_format},
              {"day", day},
              {"topic_options", Json::parse(topic_options)},
              {"streams", std::move(items)}}
      .dump();
}

bool Manifest::absorb(const Manifest& next) {
  // A file's entries are put in order by their ids, which start again when a stream does.
  const auto follows = [this](const auto& later) {
    const auto found = streams.find(later.first);
    return found == streams.end() || !later.second.first || found->second.last < later.second.first;
  };
  const bool fits = next.day == day && next.topic_options == topic_options &&
                    std::ranges::all_of(next.streams, follows);
  if (!fits && next.streams_with_entries() > 0) return false;
  for (const auto& [key, later] : next.streams) {
    const auto [found, is_new] = streams.try_emplace(key, later);
    if (is_new) continue;
    Stream& stream = found->second;
    if (!stream.first) stream.first = later.first;
    if (later.last) stream.last = later.last;
    stream.mark = later.mark;
    stream.ended = later.ended;
    stream.gaps.append_range(later.gaps);
  }
  return true;
}

Manifest Manifest::successor() const {
  Manifest next{.day = day, .topic_options = topic_options, .streams = {}};
  for (const auto& [key, stream] : streams) {
    if (!stream.ended) next.streams[key] = {.after = stream.mark.id, .mark = stream.mark};
  }
  return next;
}

std::uint64_t Manifest::latest_ms() const {
  std::uint64_t latest = 0;
  for (const auto& [key, stream] : streams) {
    latest = std::max({latest, stream.last.ms, stream.mark.id.ms});
    for (const Gap& gap : stream.gaps) latest = std::max(latest, gap.until.ms);
  }
  return latest;
}

std::size_t Manifest::streams_with_entries() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(streams, [](const auto& each) { return bool(each.second.first); }));
}

std::string topic_options_of(const Layout& layout) {
  constexpr std::array formats{"json", "msgpack", "cbor", "json-fields"};
  return Json{{"topic_field", layout.topic_fields},
              {"payload_field", layout.payload_field.value_or("")},
              {"payload_format", formats.at(static_cast<std::size_t>(layout.payload_format))},
              {"records_field", layout.records_field.value_or("")}}
      .dump();
}

std::int64_t day_of(EntryId id) {
  constexpr std::uint64_t ms_a_day = 86'400'000;
  constexpr std::uint64_t last_day = 2'932'896;
  return static_cast<std::int64_t>(std::min(id.ms / ms_a_day, last_day));
}

std::string stream_name(std::string_view key) {
  return is_utf8(key) ? std::string(key) : boost::algorithm::hex_lower(std::string(key));
}

}  // namespace fanhub::archive
