#include <pybind11/stl.h>

#include "bindings/tables.hpp"
#include "hub/mailbox.hpp"
#include "record/packed.hpp"
#include "runtime/history.hpp"
#include "table/plot.hpp"
#include "table/tally.hpp"
#include "table/window.hpp"

namespace fanhub::bindings {
namespace {

using namespace table;
using Text = std::optional<std::string>;

/// Does `work` with the collector locked. The lock is never waited for with the GIL held.
template <class Work>
auto locked(Collector& collector, Work work) {
  return without_gil([&] {
    const std::scoped_lock lock(collector.mutex);
    return work();
  });
}

/// Returns how many records it moved, and whether a gap comes next.
std::pair<std::size_t, bool> drain(Collector& collector, Mailbox& mailbox) {
  constexpr std::size_t step = 1000;
  // Python must get a turn, to notice Ctrl-C, even if records come as fast as they are taken.
  constexpr std::size_t most = 1'000'000;
  if (mailbox.finished()) return {};
  return locked(collector, [&] {
    std::vector<Field> fields;
    std::size_t count = 0;
    while (count < most && !collector.full()) {
      const auto slice = mailbox.take(step);
      if (!slice) break;
      for (std::size_t i = slice->first; i < slice->last; ++i) {
        collector.add(
            Packed(slice->run->bytes.view().data() + slice->run->offset(i)).unpack(fields));
      }
      count += slice->size();
    }
    return std::pair(count, mailbox.gap_is_next());
  });
}

py::tuple draw(Plot& plot, std::optional<std::pair<Moment, Moment>> range) {
  const View view = range ? View{.from = range->first, .to = range->second} : View{};
  const Drawing drawing = locked(plot, [&] { return plot.draw(view); });
  const auto bytes_of = [](const std::vector<double>& numbers) {
    return py::bytes(reinterpret_cast<const char*>(numbers.data()),
                     numbers.size() * sizeof(double));
  };
  py::list traces;
  for (const Drawing::Trace& trace : drawing.traces) {
    traces.append(py::make_tuple(
        py::make_tuple(lossy_text(trace.topic), lossy_text(trace.name), lossy_text(trace.field)),
        bytes_of(trace.points.times), bytes_of(trace.points.values)));
  }
  return py::make_tuple(traces, drawing.gaps, drawing.crowded);
}

std::shared_ptr<Plot> make_plot(const Settings& settings, Moment span, Text by,
                                std::vector<std::string> values, Text time) {
  return make_fork_safe<Plot>(PlotOptions{.span = span,
                                          .by = std::move(by),
                                          .values = std::move(values),
                                          .time = std::move(time),
                                          .topic_field = settings.hub.layout.topic_field});
}

template <class Class>
using Derived = py::class_<Class, Collector, std::shared_ptr<Class>>;

}  // namespace

void register_collectors(py::module_& module) {
  module.attr("MAX_LINES") = max_lines;
  py::class_<Collector, std::shared_ptr<Collector>>(module, "Collector")
      .def("drain", &drain)
      .def("full", [](Collector& self) { return locked(self, [&] { return self.full(); }); });
  Derived<Builder>(module, "Builder")
      .def(py::init([](const Settings& settings, std::size_t most_rows) {
        return make_fork_safe<Builder>(shape_of(settings), most_rows);
      }))
      .def("rows", [](Builder& self) { return locked(self, [&] { return self.rows(); }); })
      .def("table", [](Builder& self) { return locked(self, [&] { return self.take(); }); });
  Derived<Tally>(module, "Tally")
      .def(py::init([](const Settings& settings, const Text& by) {
        return make_fork_safe<Tally>(shape_of(settings), by);
      }))
      .def("table", [](Tally& self) { return locked(self, [&] { return self.table(); }); });
  Derived<Window>(module, "Window")
      .def(py::init(
          [](const Settings& settings) { return make_fork_safe<Window>(shape_of(settings)); }))
      .def("resize", [](Window& self, Moment span,
                        std::size_t rows) { locked(self, [&] { self.resize(span, rows); }); })
      .def("table", [](Window& self, Moment span, std::size_t rows) {
        return locked(self, [&] { return self.table(span, rows); });
      });
  Derived<Plot>(module, "Plot")
      .def(py::init(&make_plot))
      .def("add_gap", [](Plot& self) { locked(self, [&] { self.add_gap(); }); })
      .def("age", [](Plot& self) { return locked(self, [&] { return self.age(); }); })
      .def("has_records",
           [](Plot& self) { return locked(self, [&] { return self.has_records(); }); })
      .def("has_fields",
           [](Plot& self) { return locked(self, [&] { return self.check().passed(); }); })
      .def("doubts", [](Plot& self) { return locked(self, [&] { return self.check().doubts(); }); })
      .def("draw", &draw);
}

}  // namespace fanhub::bindings
