#include <pybind11/stl.h>

#include "bindings/tables.hpp"
#include "history/history.hpp"

namespace fanhub::bindings {
namespace {

py::list samples_of(const Survey::Stream& stream) {
  py::list samples;
  for (const auto& [id, words] : stream.samples) {
    py::list texts;
    for (const std::string& word : words) texts.append(py::bytes(word));
    samples.append(py::make_tuple(id, texts));
  }
  return samples;
}

}  // namespace

void register_survey(py::module_& module) {
  using Stream = Survey::Stream;
  py::class_<Stream>(module, "SurveyedStream")
      .def_property_readonly("key", [](const Stream& self) { return py::bytes(self.key); })
      .def_property_readonly("length", [](const Stream& self) { return self.info.length; })
      .def_property_readonly("first_ms", [](const Stream& self) { return self.info.first.ms; })
      .def_property_readonly("samples", &samples_of);
  py::class_<Survey, std::shared_ptr<Survey>>(module, "Survey")
      .def(py::init())
      .def_readonly("streams", &Survey::streams)
      .def_readonly("partial", &Survey::partial);
  module.def("read_survey", [](std::optional<redis::Address> address,
                               std::shared_ptr<memory::MemoryStreams> memory,
                               std::vector<std::string> streams, std::optional<std::string> prefix,
                               std::shared_ptr<Survey> survey) {
    HistorySettings settings{.address = std::move(address), .memory = std::move(memory), .hub = {}};
    settings.hub.streams = {.listed = std::move(streams), .prefix = std::move(prefix)};
    return read_survey(settings, std::move(survey));
  });
}

}  // namespace fanhub::bindings
