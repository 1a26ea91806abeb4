#include "runtime/runtime.hpp"

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "groups/consumers.hpp"

namespace fanhub::bindings {

namespace {

FuturePtr start_consumer(Runtime& runtime, std::int64_t id, const py::kwargs& options) {
  ConsumerOptions consumer;
  consumer.queue = options["queue"].cast<std::shared_ptr<queue::Queue>>();
  consumer.group = options["group"].cast<std::string>();
  consumer.name = options["name"].cast<std::string>();
  consumer.claim_after = std::chrono::milliseconds(options["claim_after_ms"].cast<std::int64_t>());
  consumer.max_attempts = options["max_attempts"].cast<int>();
  consumer.key_fields = options["key_fields"].cast<std::vector<std::string>>();
  consumer.bare_key = options["bare_key"].cast<bool>();
  if (const auto since = options["since"].cast<std::optional<std::string>>()) {
    consumer.since = runtime.settings().hub.parse_start(*since);
  }
  return runtime.start_consumer(id, std::move(consumer));
}

FuturePtr redrive(Runtime& runtime, std::int64_t id, bool force) {
  return runtime.with_consumers(
      [=](Consumers& consumers, const Promise& promise) { consumers.redrive(id, force, promise); });
}

}  // namespace

void register_runtime(py::module_& module) {
  py::class_<Runtime, std::shared_ptr<Runtime>>(module, "Runtime")
      .def(py::init<Settings, std::shared_ptr<Log>>())
      .def("open", &Runtime::open)
      .def("start", &Runtime::start)
      .def("seal", &Runtime::seal)
      .def("close", &Runtime::close)
      .def("subscribe", &Runtime::subscribe)
      .def("unsubscribe", py::overload_cast<const std::shared_ptr<Mailbox>&>(&Runtime::unsubscribe))
      .def("unsubscribe_name", py::overload_cast<std::string>(&Runtime::unsubscribe))
      .def("await_snapshot", &Runtime::await_snapshot)
      .def("position", &Runtime::position)
      .def("check_origin", &Runtime::check_origin)
      .def("raise_if_failed", &Runtime::throw_if_failed)
      .def("sync", &Runtime::sync)
      .def("stats", &Runtime::stats)
      .def("open_relay", &Runtime::open_relay)
      .def("tell_relay",
           [](Runtime& self, std::int64_t id, std::string bytes) {
             return self.tell_relay(id, {.bytes = std::move(bytes)});
           })
      .def("pull_relay", &Runtime::pull_relay)
      .def("close_relay", &Runtime::close_relay)
      .def("start_consumer", &start_consumer)
      .def("stop_reading", &Runtime::stop_reading)
      .def("stop_consumer", &Runtime::stop_consumer)
      .def("redrive", &redrive)
      .def("consumer_stats", &Runtime::consumer_stats)
      .def("close_server", &Runtime::close_server)
      .def_property_readonly("stopped", &Runtime::stopped)
      .def_property_readonly("inbox", &Runtime::inbox);
}

}  // namespace fanhub::bindings
