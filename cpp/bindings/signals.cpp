#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "hub/inbox.hpp"
#include "os/sigterm.hpp"
#include "sync/future.hpp"
#include "sync/log.hpp"

namespace fanhub::bindings {
namespace {

template <class Waitable>
bool wait_without_gil(Waitable& waitable, double seconds) {
  const bool ready = waitable.wait(Seconds::zero());
  if (ready || seconds <= 0) return ready;
  PyThreadState* const state = PyEval_SaveThread();
  const bool woken = waitable.wait(Seconds(seconds));
  or_sleep_at_exit([state] { PyEval_RestoreThread(state); });
  return woken;
}

py::list take_lines(Log& log) {
  py::list lines;
  for (const Log::Line& line : log.take()) {
    lines.append(py::make_tuple(static_cast<int>(line.level), lossy_text(line.text)));
  }
  return lines;
}

template <class Class, class... Base>
using Shared = py::class_<Class, Base..., std::shared_ptr<Class>>;

}  // namespace

void register_signals(py::module_& module) {
  const Shared<Notifier> notifier(module, "Notifier");
  Shared<PoolNotifier, Notifier>(module, "PoolNotifier")
      .def(py::init(&make_fork_safe<PoolNotifier>))
      .def("pop", &PoolNotifier::pop)
      .def("wait", &wait_without_gil<PoolNotifier>)
      .def("close", &PoolNotifier::close);
  Shared<LoopNotifier, Notifier>(module, "LoopNotifier")
      .def(py::init(&make_fork_safe<LoopNotifier>))
      .def("take", &LoopNotifier::take)
      .def("fileno", &LoopNotifier::descriptor);

  Shared<Signal>(module, "Signal")
      .def("wait", &wait_without_gil<Signal>)
      .def("watch", &Signal::watch)
      .def("unwatch", &Signal::unwatch);
  Shared<Future, Signal>(module, "Future")
      .def(py::init(&make_fork_safe<Future>))
      .def("succeed", [](Future& future) { future.succeed(); })
      .def("result", &Future::result);
  Shared<Inbox, Signal>(module, "Inbox").def("settled", &Inbox::settled);
  Shared<Log, Signal>(module, "Log")
      .def(py::init(&make_fork_safe<Log>))
      .def("admit", &Log::admit)
      .def("take", &take_lines);

  module.def("sigterm_is_free", &sigterm::is_free);
  module.def("catch_sigterm", &sigterm::start_catching);
  module.def("release_sigterm", &sigterm::stop_catching);
  module.def("note_sigterm", &sigterm::note);
  module.def("sigterm_received", &sigterm::received);
  module.def("limit_sigterm", &sigterm::limit);
  module.def("die_of_sigterm", &sigterm::die);
}

}  // namespace fanhub::bindings
