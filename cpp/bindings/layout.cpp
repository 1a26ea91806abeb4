#include "record/layout.hpp"

#include "bindings/event.hpp"
#include "bindings/options.hpp"
#include "bindings/values.hpp"
#include "record/decoder.hpp"
#include "record/packed.hpp"

namespace fanhub::bindings {
namespace {

Kind kind_of(const std::string& type) {
  if (type == "int") return Kind::integer;
  if (type == "float") return Kind::real;
  return type == "bool" ? Kind::boolean : Kind::text;
}

PayloadFormat payload_format_of(const std::string& name) {
  if (name == "msgpack") return PayloadFormat::msgpack;
  if (name == "cbor") return PayloadFormat::cbor;
  return name == "json-fields" ? PayloadFormat::json_fields : PayloadFormat::json;
}

Layout make_layout(const py::kwargs& options) {
  Layout layout;
  const auto read = reader_of(options);
  read(layout.topic_fields, "topic_fields");
  read(layout.payload_field, "payload_field");
  layout.payload_format = payload_format_of(options["payload_format"].cast<std::string>());
  read(layout.records_field, "records_field");
  TimeRule::Options time;
  read(time.field, "time_field");
  read(time.format, "time_format");
  read(time.zone, "time_zone");
  layout.time = &TimeRule::of(time);
  read(layout.name_field, "name_field");
  read(layout.value_field, "value_field");
  read(layout.missing, "missing");
  for (const auto& [name, type] : options["types"].cast<std::map<std::string, std::string>>()) {
    layout.types[name] = kind_of(type);
  }
  return layout;
}

/// An entry's events, and why it is rejected, if it is.
py::tuple decode_entry(const Layout& layout, const std::string& stream, const std::string& id,
                       const std::vector<std::string>& texts) {
  const std::vector<std::string_view> words(texts.begin(), texts.end());
  Decoder decoder(layout);
  py::list events;
  Bytes packed;
  const bool fits =
      decoder.decode({.id_text = id, .words = words}, stream, [&](const Record& record) {
        packed.clear();
        pack(packed, record);
        events.append(make_event(packed.view(), nullptr));
      });
  return py::make_tuple(events, fits ? py::none() : lossy_text(decoder.problem()));
}

/// The time in a field's value, unless a hub would take its entry's instead; and whether that was
/// read as UTC for want of a zone.
std::optional<std::pair<Timestamp, bool>> read_time(const Layout& layout, std::string_view text,
                                                    Timestamp arrival) {
  const RecordTime found = layout.time->read(text, arrival);
  if (!found.time) return std::nullopt;
  return std::pair(*found.time, found.source == RecordTime::Source::naive_field);
}

}  // namespace

void register_layout(py::module_& module) {
  py::class_<Layout>(module, "Layout")
      .def(py::init(&make_layout))
      .def_readonly("topic_fields", &Layout::topic_fields)
      .def_readonly("name_field", &Layout::name_field)
      .def_readonly("value_field", &Layout::value_field)
      .def_property_readonly("time_field",
                             [](const Layout& self) { return self.time->options().field; })
      .def_property_readonly("time_format",
                             [](const Layout& self) { return self.time->options().format; })
      .def("decode", &decode_entry)
      .def("read_time", &read_time);
}

}  // namespace fanhub::bindings
