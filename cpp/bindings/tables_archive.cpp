#include <pybind11/stl.h>

#include "bindings/tables.hpp"
#include "history/copier.hpp"

namespace fanhub::bindings {
namespace {

using archive::FileEntries;
using archive::Manifest;
using ManifestPtr = std::shared_ptr<Manifest>;

/// The times in ms between which lie the ids of all that a query wants.
std::pair<std::uint64_t, std::uint64_t> span_of(const Query& query) {
  const Start& since = query.since;
  const bool marks_all = since.marks.empty() && since.by_crc32.empty();
  const Start& until = query.until;
  const bool ends_all = until.marks.empty() && until.by_crc32.empty();
  return {marks_all && since.rest ? since.rest->id.ms : 0,
          ends_all && until.rest ? until.rest->id.ms : last_possible_id.ms};
}

bool has_entries_for(const Manifest& manifest, const Query& query) {
  return std::ranges::any_of(manifest.streams, [&](const auto& each) {
    const auto& [key, stream] = each;
    return stream.first && query.range_in(key).overlaps(stream.first.previous(), stream.last);
  });
}

/// The query's exact topics and prefixes, if a file's column `topic` can be searched for them.
py::object topics_in(const Manifest& manifest, const Query& query, const Layout& layout) {
  const Selector& topics = query.topics;
  if (topics.is_everything() || !topics.patterns().empty() ||
      manifest.topic_options != archive::topic_options_of(layout)) {
    return py::none();
  }
  const auto as_bytes = [](const std::vector<std::string>& texts) {
    py::list list;
    for (const std::string& text : texts) list.append(py::bytes(text));
    return list;
  };
  return py::make_tuple(as_bytes(topics.exact()), as_bytes(topics.prefixes()));
}

std::shared_ptr<FileEntries> make_entries(const Settings& settings, const Manifest& manifest,
                                          py::handle id, py::handle stream, py::handle names,
                                          py::handle values) {
  const FileEntries::Columns columns{
      .id = import_cells(id),
      .stream = stream.is_none() ? std::nullopt : std::optional(import_cells(stream)),
      .field_names = import_cells(names),
      .field_values = import_cells(values)};
  return without_gil(
      [&] { return std::make_shared<FileEntries>(manifest, columns, settings.hub.streams); });
}

}  // namespace

void register_archive(py::module_& module) {
  module.attr("MAX_FILE_ROWS") = archive::RowBuilder::max_rows;
  module.attr("MAX_FILE_BYTES") = archive::RowBuilder::max_bytes;
  module.def("span_of", &span_of);
  py::class_<Manifest, ManifestPtr>(module, "Manifest")
      .def(py::init(&Manifest::parse))
      .def_readonly("day", &Manifest::day)
      .def("text", &Manifest::text)
      .def("latest_ms", &Manifest::latest_ms)
      .def("streams_with_entries", &Manifest::streams_with_entries)
      .def("successor", &Manifest::successor)
      .def("joined",
           [](Manifest self, const Manifest& next) {
             return self.absorb(next) ? std::optional(std::move(self)) : std::nullopt;
           })
      .def("has_entries_for", &has_entries_for)
      .def("topics_in", &topics_in);
  py::class_<FileEntries, std::shared_ptr<FileEntries>>(module, "FileEntries")
      .def(py::init(&make_entries));
  py::class_<ArchiveFeed, Signal, std::shared_ptr<ArchiveFeed>>(module, "ArchiveFeed")
      .def(py::init(&make_fork_safe<ArchiveFeed>))
      .def("set_newest",
           [](ArchiveFeed& self, ManifestPtr newest) { self.set_newest(std::move(newest)); })
      .def("put",
           [](ArchiveFeed& self, std::uint64_t number, ManifestPtr manifest,
              std::shared_ptr<FileEntries> entries, double share) {
             self.put({.number = number,
                       .manifest = std::move(manifest),
                       .entries = std::move(entries),
                       .share = share});
           })
      .def("finish", &ArchiveFeed::finish)
      .def("closed", &ArchiveFeed::closed)
      .def("close", &ArchiveFeed::close);
  py::class_<Copier, std::shared_ptr<Copier>>(module, "Copier")
      .def(py::init([](const HistorySettings& settings, const Manifest* newest) {
        return make_fork_safe<Copier>(settings, newest);
      }))
      .def("read", [](Copier& self) { return without_gil([&] { return self.read(); }); })
      .def("cancel", &Copier::cancel)
      .def_property_readonly("entries", &Copier::entries)
      .def_property_readonly("gaps", &Copier::gaps)
      .def_property_readonly("has_news", &Copier::has_news)
      .def_property_readonly("is_urgent", &Copier::is_urgent)
      .def("take", &Copier::take);
}

}  // namespace fanhub::bindings
