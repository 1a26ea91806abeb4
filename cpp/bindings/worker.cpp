#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "bindings/options.hpp"
#include "position/since.hpp"
#include "runtime/handle.hpp"

namespace fanhub::bindings {

namespace {

using WorkerHandle = Handle<Worker>;

FuturePtr open_worker(const WorkerHandle& handle, const py::kwargs& given) {
  ConsumerOptions options;
  const auto read = reader_of(given);
  read(options.queue, "queue");
  read(options.group, "group");
  read(options.name, "name");
  read(options.max_attempts, "max_attempts");
  read(options.key_fields, "key_fields");
  read(options.bare_key, "bare_key");
  options.where = Filter::parse(given["where"].cast<std::string>());
  options.claim_after = std::chrono::milliseconds(given["claim_after_ms"].cast<std::int64_t>());
  Start since;
  if (const auto text = given["since"].cast<std::optional<std::string>>()) {
    since = parse_since(*text, handle.settings().hub.streams);
  }
  return handle.open([options, since, wake = handle.caller(&Worker::advance)](
                         Engine& engine, const Promise& promise) {
    std::shared_ptr<Worker> worker = engine.open_worker(options, wake);
    worker->open(since, promise);
    return worker;
  });
}

FuturePtr redrive(const WorkerHandle& handle, bool force) {
  return handle.begin([force](Engine& /*engine*/, const auto& worker, const Promise& promise) {
    worker->redrive(force, promise);
  });
}

FuturePtr close_worker(const WorkerHandle& handle) {
  return handle.begin([](Engine& engine, const auto& worker, const Promise& promise) {
    engine.close_worker(*worker, promise);
  });
}

}  // namespace

void register_worker(py::module_& module) {
  py::class_<WorkerHandle>(module, "Worker")
      .def(py::init<Runtime&>())
      .def("open", &open_worker)
      .def("stop_reading", [](const WorkerHandle& self) { return self.ask(&Worker::stop_reading); })
      .def("stats", [](const WorkerHandle& self) { return self.ask(&Worker::stats); })
      .def("redrive", &redrive)
      .def("close", &close_worker);
}

}  // namespace fanhub::bindings
