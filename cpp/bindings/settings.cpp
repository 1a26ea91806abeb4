#include "runtime/settings.hpp"

#include "bindings/options.hpp"
#include "bindings/values.hpp"
#include "history/history.hpp"
#include "hub/subscription_options.hpp"
#include "position/since.hpp"
#include "protocol/messages.hpp"
#include "record/packed.hpp"
#include "sync/fork_guard.hpp"

namespace fanhub::bindings {
namespace {

using Text = std::optional<std::string>;

Settings make_settings(const py::kwargs& options) {
  Settings settings;
  const auto read = reader_of(options);
  read(settings.in_memory, "in_memory");
  read(settings.group, "group");
  settings.abandon_after =
      std::chrono::milliseconds(options["abandon_after_ms"].cast<std::int64_t>());
  read(settings.maxlen, "maxlen");
  read(settings.origins, "origins");
  read(settings.hosts, "hosts");
  settings.timeouts =
      Timeouts::from_ping(std::chrono::duration<double>(options["ping_interval"].cast<double>()));
  HubSettings& hub = settings.hub;
  read(hub.streams.listed, "streams");
  read(hub.streams.prefix, "stream_prefix");
  read(hub.layout, "layout");
  read(hub.retain, "retain");
  read(hub.max_replay, "max_replay");
  read(hub.max_buffer, "max_buffer");
  read(hub.max_buffered, "max_buffered");
  read(hub.max_retained, "max_retained");
  hub.linger = std::chrono::microseconds(options["linger_us"].cast<std::int64_t>());
  return settings;
}

SubscriptionSpec make_spec(const Settings& settings, const py::list& topics,
                           std::vector<std::string> prefixes,
                           const std::vector<std::string>& filters, const Text& name,
                           const std::map<std::string, SubscriptionOptions::Value>& given) {
  std::vector<std::string> exact;
  FieldReader reader;
  for (const py::handle topic : topics) exact.emplace_back(reader.topic(topic).value);
  std::vector<Pattern> patterns(filters.size());
  std::ranges::transform(filters, patterns.begin(), Pattern::parse);
  SubscriptionOptions options;
  for (const auto& [option, value] : given) options.set(option, value);

  SubscriptionSpec spec = options.resolve(settings.hub);
  spec.feed_key.topics = Selector(std::move(exact), std::move(prefixes), std::move(patterns));
  spec.feed_key.format = pack;
  spec.name = name.value_or("");
  return spec;
}

}  // namespace

void register_settings(py::module_& module) {
  py::class_<memory::MemoryStreams, std::shared_ptr<memory::MemoryStreams>>(module, "MemoryStreams")
      .def(py::init(&make_fork_safe<memory::MemoryStreams>));
  module.attr("MAX_STREAMS") = max_streams;
  py::class_<Settings>(module, "Settings")
      .def(py::init(&make_settings))
      .def("at",
           [](Settings self, std::optional<redis::Address> address,
              std::shared_ptr<memory::MemoryStreams> memory) {
             self.address = std::move(address);
             self.memory = std::move(memory);
             return self;
           })
      .def_property_readonly("peer_timeout",
                             [](const Settings& self) { return self.timeouts.peer.count(); })
      .def_property_readonly("linger",
                             [](const Settings& self) { return Seconds(self.hub.linger).count(); })
      .def_property_readonly("layout", [](const Settings& self) { return self.hub.layout; })
      .def_property_readonly(
          "tables_name_streams",
          [](const Settings& self) { return table_options_of(self.hub).streams; })
      .def_readonly("group", &Settings::group)
      .def_property_readonly("streams",
                             [](const Settings& self) { return self.hub.streams.listed; })
      .def_property_readonly("stream_prefix",
                             [](const Settings& self) { return self.hub.streams.prefix; });
  module.def("parse_age", &parse_age);
  module.def("check_pattern", [](std::string_view filter) { Pattern::parse(filter); });
  py::class_<SubscriptionSpec>(module, "SubscriptionSpec")
      .def(py::init(&make_spec))
      .def_property_readonly("name",
                             [](const SubscriptionSpec& self) {
                               return self.name.empty() ? std::nullopt : std::optional(self.name);
                             })
      .def("as_json_text",
           [](SubscriptionSpec self) {
             self.remote = true;
             self.feed_key.format = write_bare;
             return self;
           })
      .def_readonly("snapshot", &SubscriptionSpec::snapshot)
      .def_property_readonly("selection_key", [](const SubscriptionSpec& self) {
        return py::bytes(self.feed_key.topics.key() + std::string(self.feed_key.where.text()));
      });
}

}  // namespace fanhub::bindings
