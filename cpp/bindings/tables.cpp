#include "bindings/tables.hpp"

#include <pybind11/stl.h>

#include "history/history.hpp"
#include "hub/subscription_spec.hpp"
#include "position/since.hpp"
#include "table/window.hpp"

namespace fanhub::bindings {
namespace {

using Text = std::optional<std::string>;

Query make_query(const Settings& settings, const SubscriptionSpec& spec, const Text& since,
                 const Text& until, std::size_t limit) {
  const auto parse = [&](const Text& text, const char* option) {
    return text ? parse_since(*text, settings.hub.streams, option) : Start();
  };
  return {.topics = spec.feed_key.topics,
          .since = parse(since, "since"),
          .until = parse(until, "until"),
          .limit = limit};
}

/// The same topics, with no range and another limit, in a few streams.
Query sample_of(const Query& query, std::size_t limit) {
  return {.topics = query.topics, .since = {}, .until = {}, .limit = limit, .is_sample = true};
}

HistorySettings history_settings(const Settings& settings) {
  return {.address = settings.address, .memory = settings.memory, .hub = settings.hub};
}

/// Whether one position is at or past another, in every stream that both have.
bool reaches(std::string_view position, std::string_view goal) {
  const Position ends = parse_position(goal).marks;
  return std::ranges::all_of(parse_position(position).marks, [&](const auto& at) {
    const auto end = ends.find(at.first);
    return end == ends.end() || !at.second.precedes(end->second);
  });
}

}  // namespace

void register_tables(py::module_ module) {
  module.doc() = "Columns for Arrow, and what fills them.";
  register_arrays(module);
  register_collectors(module);
  register_recording(module);
  register_survey(module);

  py::class_<Query>(module, "Query").def(py::init(&make_query)).def("sample", &sample_of);
  py::class_<TableChannel, Signal, std::shared_ptr<TableChannel>>(module, "TableChannel")
      .def("take", &TableChannel::take)
      .def("cancel", &TableChannel::cancel)
      .def_property_readonly("entries",
                             [](const TableChannel& self) { return self.entries_read.load(); })
      .def_property_readonly("share",
                             [](const TableChannel& self) { return self.share_read.load(); });
  module.def("read_history", [](const Settings& settings, const Query& query,
                                std::optional<std::size_t> batch_rows) {
    return read_history(history_settings(settings), query, batch_rows);
  });
  module.def("read_topics", [](const Settings& settings, const Query& query, const Text& by) {
    return read_topics(history_settings(settings), query, by);
  });
  module.def("reaches", &reaches);
}

}  // namespace fanhub::bindings
