#include "hub/mailbox.hpp"

#include <pybind11/stl.h>

#include <array>
#include <memory>

#include "bindings/event.hpp"
#include "bindings/values.hpp"

namespace fanhub::bindings {
namespace {

/// An iterator over what a mailbox holds now. It stops at a gap or when the mailbox is empty, and
/// may be used again after that.
struct Reader {
  struct State {
    std::shared_ptr<Mailbox> mailbox;
    /// The most events in a list, or 0 for one event at a time.
    std::size_t batch;
    /// The records are JSON text, not packed.
    bool text;
    /// Each item counts as undone until the next is asked for.
    bool works;
    /// How many seconds it waits at an empty mailbox before it stops.
    double patience;
  };

  PyObject head;
  State state;
};

PyTypeObject* reader_type = nullptr;

Reader::State& state_of(PyObject* self) { return reinterpret_cast<Reader*>(self)->state; }

py::object make_item(const Reader::State& state, const EncodedBatch& batch, std::size_t index) {
  const std::string_view bytes = batch.record(index);
  if (state.text) return to_python(bytes);
  return make_event(bytes, batch.contexts.empty()
                               ? nullptr
                               : static_cast<PyObject*>(batch.contexts[index].get()));
}

/// Null when there is nothing.
py::object read(const Reader::State& state) {
  if (state.works) state.mailbox->begin_work();
  if (state.batch == 0) {
    const auto slice = state.mailbox->take(1);
    return slice ? make_item(state, *slice->batch, slice->first) : py::object();
  }
  py::list items;
  while (items.size() < state.batch) {
    const auto slice = state.mailbox->take(state.batch - items.size());
    if (!slice) break;
    for (std::size_t i = slice->first; i < slice->last; ++i) {
      items.append(make_item(state, *slice->batch, i));
    }
  }
  return items.empty() ? py::object() : std::move(items);
}

PyObject* next(PyObject* self) {
  return guarded([&state = state_of(self)] {
    if (py::object item = read(state)) return item;
    state.mailbox->rest();
    if (state.patience <= 0 || !wait_without_gil(*state.mailbox, state.patience))
      return py::object();
    // An interrupt must be raised before an item is taken, which it would lose.
    if (PyErr_CheckSignals() < 0) throw py::error_already_set();
    return read(state);
  });
}

void deallocate_reader(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  std::destroy_at(&state_of(self));
  PyObject_Free(self);
  Py_DECREF(type);
}

py::object make_reader(std::shared_ptr<Mailbox> mailbox, std::size_t batch, bool text, bool works,
                       double patience) {
  py::object self = owned(reinterpret_cast<PyObject*>(PyObject_New(Reader, reader_type)));
  std::construct_at(&state_of(self.ptr()), Reader::State{.mailbox = std::move(mailbox),
                                                         .batch = batch,
                                                         .text = text,
                                                         .works = works,
                                                         .patience = patience});
  return self;
}

std::optional<std::string> id_text(EntryId id) {
  return id ? std::optional(id.text()) : std::nullopt;
}

}  // namespace

void register_mailbox(py::module_& module) {
  std::array slots{slot(Py_tp_iter, PyObject_SelfIter), slot(Py_tp_iternext, next),
                   slot(Py_tp_dealloc, deallocate_reader), PyType_Slot{}};
  PyType_Spec spec{"fanhub._core.Reader", sizeof(Reader), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  reader_type = add_type(module, "Reader", spec);

  py::class_<Gap>(module, "Gap")
      .def_property_readonly("reason", &Gap::reason)
      .def_property_readonly("explanation", &Gap::explanation)
      .def_property_readonly("stream",
                             [](const Gap& gap) {
                               return gap.stream == no_stream ? std::nullopt
                                                              : std::optional(gap.stream);
                             })
      .def_property_readonly("after", [](const Gap& gap) { return id_text(gap.after()); })
      .def_property_readonly("until", [](const Gap& gap) { return id_text(gap.until); });

  py::class_<Mailbox, Signal, std::shared_ptr<Mailbox>>(module, "Mailbox",
                                                        py::multiple_inheritance())
      .def(py::init(&make_fork_safe<Mailbox>))
      .def("reader", &make_reader, py::kw_only(), py::arg("batch") = 0, py::arg("text") = false,
           py::arg("works") = false, py::arg("patience") = 0.0)
      .def("take_gap", &Mailbox::take_gap)
      .def("hurry", [](Mailbox& self) { self.edit(&Backlog::hurry); })
      .def("identify", &Mailbox::identify)
      .def("begin_work", &Mailbox::begin_work)
      .def("keep_work", &Mailbox::keep_work)
      .def("worked_here", &Mailbox::worked_here)
      .def("release_place", &Mailbox::release_place)
      .def("stop", &Mailbox::stop)
      .def("finished", &Mailbox::finished);
}

}  // namespace fanhub::bindings
