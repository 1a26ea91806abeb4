#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "hub/inbox.hpp"
#include "os/clock.hpp"
#include "os/sigterm.hpp"
#include "sync/future.hpp"
#include "sync/log.hpp"

namespace fanhub::bindings {
namespace {

// A thread that gives the GIL to a busy one gets it back only after 5 ms. So once that has happened
// over an answer that came quickly, the thread waits a moment for its next answers with the GIL.
bool wait_for_answer(Future& future, double seconds) {
  using namespace std::chrono_literals;
  constexpr auto moment = 1ms;
  thread_local Clock::time_point holds_until;
  if (seconds <= 0) return future.wait(Seconds::zero());
  const auto start = Clock::now();
  if (future.wait(start < holds_until ? moment : 0ms)) return true;
  PyThreadState* const state = PyEval_SaveThread();
  const bool answered = future.wait(Seconds(seconds));
  const auto answered_at = Clock::now();
  PyEval_RestoreThread(state);
  const auto now = Clock::now();
  const bool worth_holding = answered_at - start < moment && now - answered_at > 2 * moment;
  holds_until = worth_holding ? now + 1s : Clock::time_point();
  return answered;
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
      .def("wait", &wait_for_answer)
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
