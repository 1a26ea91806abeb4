#include <pybind11/stl.h>

#include "bindings/event.hpp"
#include "bindings/tables.hpp"
#include "history/history.hpp"
#include "hub/mailbox.hpp"
#include "hub/subscription_spec.hpp"
#include "record/packed.hpp"
#include "table/chart/downsampler.hpp"
#include "table/topic_summary.hpp"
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
        collector.add(Packed(slice->batch->record(i).data()).unpack(fields));
      }
      count += slice->size();
    }
    return std::pair(count, mailbox.gap_is_next());
  });
}

Table table_of(TableBuilder& builder, const py::list& events) {
  std::vector<const char*> records;
  records.reserve(events.size());
  for (const py::handle event : events) records.push_back(packed_in(event));
  return locked(builder, [&] {
    std::vector<Field> fields;
    for (const char* const record : records) builder.add(Packed(record).unpack(fields));
    return builder.take();
  });
}

std::tuple<Table, std::uint64_t, bool> select_readings(CurrentReadings& current,
                                                       const SubscriptionSpec& spec,
                                                       std::uint64_t after, std::size_t most_rows,
                                                       std::size_t most_text) {
  const auto wants = [&spec](std::string_view topic) {
    return spec.feed_key.topics.matches(topic);
  };
  auto [table, through, has_more] = locked(current, [&] {
    return current.select(
        {.wants = wants, .after = after, .most_rows = most_rows, .most_text = most_text});
  });
  return {std::move(table), through, has_more};
}

py::tuple draw(Downsampler& chart, std::optional<std::pair<Timestamp, Timestamp>> range) {
  const View view = range ? View{.from = range->first, .to = range->second} : View{};
  const ChartData data = locked(chart, [&] { return chart.draw(view); });
  const auto bytes_of = [](const std::vector<double>& numbers) {
    return py::bytes(reinterpret_cast<const char*>(numbers.data()),
                     numbers.size() * sizeof(double));
  };
  py::list traces;
  for (const ChartData::Trace& trace : data.traces) {
    traces.append(py::make_tuple(
        py::make_tuple(lossy_text(trace.topic), lossy_text(trace.name), lossy_text(trace.field)),
        bytes_of(trace.points.times), bytes_of(trace.points.values)));
  }
  return py::make_tuple(traces, data.gaps, data.crowded);
}

std::shared_ptr<Downsampler> make_downsampler(const Settings& settings, Timestamp span, Text by,
                                              std::vector<std::string> values, Text time) {
  return make_fork_safe<Downsampler>(ChartOptions{.span = span,
                                                  .by = std::move(by),
                                                  .values = std::move(values),
                                                  .time = std::move(time),
                                                  .layout = settings.hub.layout});
}

template <class Class>
using Derived = py::class_<Class, Collector, std::shared_ptr<Class>>;

}  // namespace

void register_collectors(py::module_& module) {
  module.attr("MAX_LINES") = max_lines;
  py::class_<Collector, std::shared_ptr<Collector>>(module, "Collector")
      .def("drain", &drain)
      .def("full", [](Collector& self) { return locked(self, [&] { return self.full(); }); });
  Derived<TableBuilder>(module, "TableBuilder")
      .def(py::init([](const Settings& settings, std::size_t most_rows) {
        return make_fork_safe<TableBuilder>(table_options_of(settings.hub), most_rows);
      }))
      .def("table_of", &table_of)
      .def("rows", [](TableBuilder& self) { return locked(self, [&] { return self.rows(); }); })
      .def("table", [](TableBuilder& self) { return locked(self, [&] { return self.take(); }); });
  Derived<TopicSummary>(module, "TopicSummary")
      .def(py::init([](const Settings& settings, const Text& by) {
        return make_fork_safe<TopicSummary>(table_options_of(settings.hub), by);
      }))
      .def("table", [](TopicSummary& self) { return locked(self, [&] { return self.table(); }); });
  Derived<CurrentReadings>(module, "CurrentReadings")
      .def(py::init([](const Settings& settings, std::size_t most_bytes) {
        return make_fork_safe<CurrentReadings>(settings.hub.layout, most_bytes);
      }))
      .def("select", &select_readings);
  Derived<Window>(module, "Window")
      .def(py::init([](const Settings& settings) {
        return make_fork_safe<Window>(table_options_of(settings.hub));
      }))
      .def("resize", [](Window& self, Timestamp span,
                        std::size_t rows) { locked(self, [&] { self.resize(span, rows); }); })
      .def("table", [](Window& self, Timestamp span, std::size_t rows) {
        return locked(self, [&] { return self.table(span, rows); });
      });
  Derived<Downsampler>(module, "Downsampler")
      .def(py::init(&make_downsampler))
      .def("add_gap", [](Downsampler& self) { locked(self, [&] { self.add_gap(); }); })
      .def("age", [](Downsampler& self) { return locked(self, [&] { return self.age(); }); })
      .def("last_heard",
           [](Downsampler& self) { return locked(self, [&] { return self.last_heard(); }); })
      .def("in_gap", [](Downsampler& self) { return locked(self, [&] { return self.in_gap(); }); })
      .def("has_fields",
           [](Downsampler& self) { return locked(self, [&] { return self.check().passed(); }); })
      .def("warnings",
           [](Downsampler& self) { return locked(self, [&] { return self.check().warnings(); }); })
      .def("draw", &draw);
}

}  // namespace fanhub::bindings
