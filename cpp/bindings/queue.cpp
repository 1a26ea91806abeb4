#include "queue/queue.hpp"

#include <pybind11/stl.h>

#include "bindings/queue_values.hpp"

namespace fanhub::bindings {
namespace {

using queue::Duration;
using queue::Queue;
using queue::Time;

Time now() { return Time::clock::now(); }

Duration duration(double seconds) {
  constexpr double forever = 1e9;
  return std::chrono::duration_cast<Duration>(Seconds(std::min(seconds, forever)));
}

std::shared_ptr<Queue> make_queue(double period, std::size_t batch_size, std::size_t max_keys,
                                  double wait_for_busy, int attempts, double give_up_after) {
  return make_fork_safe<Queue>(queue::Options{.period = duration(period),
                                              .batch_size = batch_size,
                                              .max_keys = max_keys,
                                              .wait_for_busy = duration(wait_for_busy),
                                              .attempts = attempts,
                                              .give_up_after = duration(give_up_after)});
}

/// A dict, or without `keyed` a list of the values; None if no batch is due.
py::object next_batch(Queue& queue, bool keyed) {
  // What is in a batch stays where it is until the writer has reported.
  std::vector<std::pair<std::string_view, ValueCopy>> rows;
  const auto show = [&](std::string_view key, const queue::Value& value, queue::Origin) {
    rows.emplace_back(key, value);
  };
  if (!queue.next(now(), show)) return py::none();
  if (!keyed) {
    py::list values(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) values[i] = rows[i].second.to_python();
    return values;
  }
  py::dict batch;
  for (const auto& [key, value] : rows) batch[key_to_python(key)] = value.to_python();
  return batch;
}

/// (key, value, whether it is a sum) for each value. A group's are left out unless `deliveries`.
py::list contents(const Queue& queue, bool deliveries) {
  std::vector<std::tuple<std::string, ValueCopy, bool>> rows;
  queue.for_each([&](std::string_view key, const queue::Value& value, queue::Origin origin) {
    if (!deliveries && queue::delivery_in(value) != nullptr) return;
    std::get<1>(rows.emplace_back(key, value, origin == queue::Origin::sum)).detach();
  });
  py::list list;
  for (const auto& [key, value, sum] : rows) {
    list.append(py::make_tuple(key_to_python(key), value.to_python(), sum));
  }
  return list;
}

void release_discards(Queue& queue) {
  for (void* const opaque : queue.take_discards()) {
    Py_DECREF(static_cast<PyObject*>(opaque));
  }
}

bool try_remove(Queue& queue, py::handle key) {
  Bytes bytes;
  write_key(bytes, key.ptr());
  const bool removed = queue.try_remove(bytes.view());
  release_discards(queue);
  return removed;
}

py::list take_overdue(Queue& queue) {
  py::list keys;
  for (const std::string& key : queue.take_overdue(now())) keys.append(key_to_python(key));
  return keys;
}

}  // namespace

void register_queue(py::module_& module) {
  module.def("check_key", [](py::handle key) {
    Bytes bytes;
    write_key(bytes, key.ptr());
  });
  const py::class_<queue::Loan, std::shared_ptr<queue::Loan>> loan(module, "Loan");
  py::class_<Queue, Signal, std::shared_ptr<Queue>>(module, "Queue")
      .def(py::init(&make_queue), py::kw_only(), py::arg("period"), py::arg("batch_size"),
           py::arg("max_keys"), py::arg("wait_for_busy"), py::arg("attempts"),
           py::arg("give_up_after"))
      .def("open", [](Queue& self) { self.open(now()); })
      .def("seal", [](Queue& self, double grace) { self.seal(now() + duration(grace)); })
      .def("trigger", &Queue::trigger)
      .def("flush", [](Queue& self) { return self.flush(now()); })
      .def("room", &Queue::room)
      .def("give_back", &Queue::give_back)
      .def("try_remove", &try_remove)
      .def("contents", &contents)
      .def("release_discards", &release_discards)
      .def("clear",
           [](Queue& self) {
             self.clear();
             release_discards(self);
           })
      .def("next_batch", &next_batch)
      .def("seconds_to_wait", [](const Queue& self) { return Seconds(self.due() - now()).count(); })
      .def("take_overdue", &take_overdue)
      .def("succeeded", [](Queue& self, const std::vector<std::size_t>& failed,
                           std::size_t untried) { self.succeeded(now(), failed, untried); })
      .def("failed", [](Queue& self) { return self.failed(now()); })
      .def("resolve_poison",
           [](Queue& self, bool reported, const std::string& reason) {
             return self.resolve_poison(reported, reason, now());
           })
      .def("stats", &Queue::stats)
      .def("__len__", [](const Queue& self) { return self.load().keys; });
}

}  // namespace fanhub::bindings
