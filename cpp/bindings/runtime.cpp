#include "runtime/runtime.hpp"

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "runtime/drain.hpp"

namespace fanhub::bindings {

namespace {

using MailboxPtr = std::shared_ptr<Mailbox>;

/// If the hub has no group, the answer comes with nothing done.
FuturePtr with_bookmark(Runtime& runtime, std::function<void(Bookmark&, const Promise&)> action) {
  return runtime.begin([action = std::move(action)](Engine& engine, const Promise& promise) {
    if (Bookmark* const bookmark = engine.bookmark()) {
      action(*bookmark, promise);
    } else {
      promise->succeed();
    }
  });
}

FuturePtr store_place(Runtime& runtime, const MailboxPtr& mailbox) {
  return with_bookmark(runtime, [mailbox](Bookmark& bookmark, const Promise& promise) {
    bookmark.store(*mailbox, promise);
  });
}

FuturePtr await_snapshot(Runtime& runtime, const MailboxPtr& mailbox) {
  return runtime.begin([mailbox](Engine& engine, const Promise& promise) {
    engine.hub().after_snapshot(*mailbox, promise);
  });
}

FuturePtr unsubscribe(Runtime& runtime, const MailboxPtr& mailbox) {
  return runtime.ask([mailbox](Engine& engine) { engine.hub().unsubscribe(*mailbox); });
}

FuturePtr unsubscribe_name(Runtime& runtime, const std::string& name) {
  return runtime.ask([name](Engine& engine) { return engine.hub().unsubscribe(name); });
}

void register_drain(py::module_& module) {
  using DrainPtr = std::shared_ptr<Drain>;
  const auto begin = [](const DrainPtr& self, Runtime& runtime) {
    return runtime.begin([self](Engine& engine, const Promise& promise) {
      self->begin(engine.hub(), engine.writer(), promise);
    });
  };
  const auto check_handler = [](const DrainPtr& self, Runtime& runtime, const MailboxPtr& mailbox) {
    return runtime.ask(
        [self, mailbox](Engine& engine) { return self->is_finished_by(engine.hub(), *mailbox); });
  };
  const auto check_group = [](const DrainPtr& self, Runtime& runtime, const std::string& group) {
    return runtime.begin([self, group](Engine& engine, const Promise& promise) {
      self->check_group(engine.hub(), *engine.writer(), group, promise);
    });
  };
  py::class_<Drain, DrainPtr>(module, "Drain")
      .def(py::init())
      .def("begin", begin)
      .def("check_handler", check_handler)
      .def("check_group", check_group);
}

}  // namespace

void register_runtime(py::module_& module) {
  register_drain(module);
  py::class_<Runtime, std::shared_ptr<Runtime>>(module, "Runtime")
      .def(py::init(&Runtime::launch))
      .def("open", [](Runtime& self) { return self.begin(&Engine::open); })
      .def("start", [](Runtime& self) { return self.ask(&Engine::start); })
      .def("seal", [](Runtime& self) { return self.ask(&Engine::seal); })
      .def("stats", [](Runtime& self) { return self.ask(&Engine::stats); })
      .def("metrics", [](Runtime& self) { return self.ask(&Engine::metrics); })
      .def("count",
           [](Runtime& self, const std::string& stat) {
             self.post([stat](Engine& engine) { engine.count(stat); });
           })
      .def("count_app_sockets",
           [](Runtime& self, int change) {
             self.post([change](Engine& engine) { engine.count_app_sockets(change); });
           })
      .def("sync", [](Runtime& self) { return self.ask([](Engine& /*engine*/) {}); })
      .def("close", &Runtime::close)
      .def("subscribe", &Runtime::subscribe)
      .def("unsubscribe", &unsubscribe)
      .def("unsubscribe_name", &unsubscribe_name)
      .def("await_snapshot", &await_snapshot)
      .def("position", &Runtime::position)
      .def("stream_key",
           [](const Runtime& self, StreamTag stream) {
             const auto key = self.stream_key(stream);
             return key ? py::object(py::bytes(*key)) : py::none();
           })
      .def("ask_for_search",
           [](Runtime& self) {
             return self.ask([](Engine& engine) {
               return static_cast<std::int64_t>(engine.hub().ask_for_search());
             });
           })
      .def("has_found",
           [](Runtime& self, std::uint64_t search) {
             return self.ask([search](Engine& engine) { return engine.hub().has_found(search); });
           })
      .def("count_archivers",
           [](Runtime& self, int change) {
             return self.ask([change](Engine& engine) { engine.count_archivers(change); });
           })
      .def("store_place", &store_place)
      .def("refresh_places", [](Runtime& self) { return with_bookmark(self, &Bookmark::refresh); })
      .def("check_origin",
           [](const Runtime& self, std::string_view origin, std::string_view host) {
             return self.origin_policy().check_origin(origin, host);
           })
      .def("raise_if_failed", &Runtime::throw_if_failed)
      .def_property_readonly("stopped", &Runtime::stopped)
      .def_property_readonly("inbox", &Runtime::inbox);
}

}  // namespace fanhub::bindings
