#include "bindings/event.hpp"

#include <datetime.h>
#include <pybind11/stl.h>

#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <string>

#include "bindings/values.hpp"
#include "record/json_writer.hpp"
#include "record/numbers.hpp"
#include "record/packed.hpp"
#include "record/quote.hpp"
#include "record/record_time.hpp"
#include "record/resolver.hpp"

namespace fanhub::bindings {
namespace {

/// The packed record follows. Only an event with a context can be in a cycle, so only that is made
/// known to the collector, which would otherwise run for every few hundred events of a batch.
struct Event {
  PyVarObject head;
  PyObject* context;
  PyObject* data;
  bool collectable;
};

PyTypeObject* event_type = nullptr;

Event& event_of(PyObject* self) { return *reinterpret_cast<Event*>(self); }
char* bytes_of(PyObject* self) { return reinterpret_cast<char*>(self) + sizeof(Event); }
Packed packed_of(PyObject* self) { return Packed(bytes_of(self)); }

py::object borrow(PyObject* object) { return py::reinterpret_borrow<py::object>(object); }
py::object text_or_none(std::string_view text) {
  return text.empty() ? py::none() : to_python_cached(text);
}

/// An event's record, and what finds paths in it. Making Python values may run other threads, so
/// each use has memory of its own, which it takes from the last use and leaves to the next.
class Unpacked {
 public:
  explicit Unpacked(PyObject* self)
      : memory_(spare ? std::move(spare) : std::make_unique<Memory>()),
        record_(packed_of(self).unpack(memory_->fields)) {}
  Unpacked(const Unpacked&) = delete;
  Unpacked& operator=(const Unpacked&) = delete;
  ~Unpacked() {
    memory_->resolver.clear();
    spare = std::move(memory_);
  }

  [[nodiscard]] const Record& record() const { return record_; }
  const Field* find(std::string_view path) {
    return memory_->resolver.find(record_, path, LetterCase::exact);
  }

 private:
  struct Memory {
    std::vector<Field> fields;
    Resolver resolver;
  };

  // Guarded by the GIL.
  static inline std::unique_ptr<Memory> spare;

  std::unique_ptr<Memory> memory_;
  Record record_;
};

std::optional<std::string_view> path_in(PyObject* name) {
  if (PyBytes_Check(name)) return bytes_in(name);
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_Check(name) ? PyUnicode_AsUTF8AndSize(name, &size) : nullptr;
  if (text != nullptr) return std::string_view(text, static_cast<std::size_t>(size));
  PyErr_Clear();
  return std::nullopt;
}

/// Returns `use(field)`, with null if the event has nothing at this path.
template <class Use>
auto with_field(PyObject* self, PyObject* name, Use use) {
  const auto path = path_in(name);
  if (!path) return use(nullptr);
  const auto member = packed_of(self).find(*path);
  if (member && !member->is_container()) return use(&*member);
  return use(Unpacked(self).find(*path));
}

py::object get_topic(PyObject* self) { return to_python_cached(packed_of(self).topic()); }
py::object get_stream(PyObject* self) { return text_or_none(packed_of(self).stream()); }
py::object get_sender(PyObject* self) { return text_or_none(packed_of(self).sender()); }

py::object get_id(PyObject* self) {
  const EntryId id = packed_of(self).id();
  return id ? to_python(id.text()) : py::none();
}

py::object get_context(PyObject* self) {
  PyObject* const context = event_of(self).context;
  return context != nullptr ? borrow(context) : py::none();
}

py::object get_data(PyObject* self) {
  Event& event = event_of(self);
  if (event.data != nullptr) return borrow(event.data);
  py::object data = to_dict(Unpacked(self).record().fields);
  Py_XSETREF(event.data, data.inc_ref().ptr());
  return data;
}

py::object get_json(PyObject* self) {
  // Guarded by the GIL.
  static Bytes json;
  json.clear();
  write_json(json, Unpacked(self).record());
  return to_python(json.view());
}

py::object get_time(PyObject* self) {
  using namespace std::chrono;
  const auto time = time_of(Unpacked(self).record()).time;
  if (!time) return py::none();
  const auto moment = floor<microseconds>(sys_time<nanoseconds>(nanoseconds(*time)));
  const year_month_day date(floor<days>(moment));
  const hh_mm_ss clock(moment - sys_days(date));
  const auto whole = [](auto duration) { return static_cast<int>(duration.count()); };
  return owned(PyDateTimeAPI->DateTime_FromDateAndTime(
      static_cast<int>(date.year()), static_cast<int>(static_cast<unsigned>(date.month())),
      static_cast<int>(static_cast<unsigned>(date.day())), whole(clock.hours()),
      whole(clock.minutes()), whole(clock.seconds()), whole(clock.subseconds()),
      PyDateTime_TimeZone_UTC, PyDateTimeAPI->DateTimeType));
}

[[noreturn]] void missing(PyObject* self, PyObject* name) {
  throw Error(Fault::missing_field, "the event has no field " + std::string(py::repr(name)) +
                                        "; it has " + list_names(Unpacked(self).record().fields));
}

py::object get_item(PyObject* self, PyObject* name) {
  return with_field(self, name, [&](const Field* field) {
    if (field == nullptr) missing(self, name);
    return to_python(*field);
  });
}

/// Reads `(name, default=...)`. The default is null if there is none.
PyObject* default_among(PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  const Py_ssize_t named = keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords);
  if (count < 1 || count + named > 2 ||
      (named == 1 &&
       PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "default") != 0)) {
    throw Error(Fault::invalid_type, "expected a field's name and, optionally, a default");
  }
  return count + named == 2 ? arguments[1] : nullptr;
}

py::object get(PyObject* self, PyObject* name, PyObject* fallback) {
  return with_field(self, name, [&](const Field* field) {
    if (field != nullptr) return to_python(*field);
    return fallback != nullptr ? borrow(fallback) : py::none();
  });
}

py::object number(PyObject* self, PyObject* name, PyObject* fallback) {
  return with_field(self, name, [&](const Field* field) -> py::object {
    const auto value = field != nullptr ? parse_real(field->value) : std::nullopt;
    if (value && std::abs(*value) < most_exact) return py::float_(*value);
    if (field != nullptr && is_canonical_integer(field->value)) {
      return to_python(Field{.name = {}, .value = field->value, .kind = Kind::integer});
    }
    if (value) return py::float_(*value);
    if (fallback != nullptr) return borrow(fallback);
    if (field == nullptr) missing(self, name);
    Arena arena;
    const std::string text =
        field->kind == Kind::null ? "null" : quote(as_scalar(*field, arena).value);
    throw Error(Fault::invalid_value, "the field " + quote(path_in(name).value_or("")) + " is " +
                                          text + ", not a number");
  });
}

py::object repr(PyObject* self) {
  return py::str("Event(topic={!r}, id={!r}, data={!r})")
      .format(get_topic(self), get_id(self), get_data(self));
}

py::object reduce(PyObject* self) {
  const Unpacked unpacked(self);
  const TimeRule* const rule = unpacked.record().time_rule;
  const TimeRule::Options time = rule != nullptr ? rule->options() : TimeRule::Options{.field = {}};
  return py::make_tuple(
      py::module_::import("fanhub._values").attr("restore_event"),
      py::make_tuple(get_topic(self), get_id(self), get_stream(self), get_sender(self),
                     get_data(self), get_context(self), to_dict(unpacked.record().beside),
                     py::make_tuple(time.field, time.format, time.zone)));
}

py::object restore(py::handle topic, const std::string& id, const std::string& stream,
                   const std::string& sender, py::handle data, py::handle context,
                   py::handle beside, const std::array<std::string, 3>& time) {
  FieldReader reader;
  FieldReader beside_reader;
  Bytes packed;
  pack(packed,
       {.topic = reader.topic(topic).value,
        .stream = stream,
        .sender = sender,
        .id = EntryId::parse(id).value_or(EntryId{}),
        .fields = reader.record(data),
        .beside = beside_reader.record(beside),
        .time_rule = &TimeRule::of({.field = time[0], .format = time[1], .zone = time[2]})});
  return make_event(packed.view(), context.is_none() ? nullptr : context.ptr());
}

/// `Event(topic, data, *, ...)`. Its time is read as a hub reads one by default.
PyObject* construct(PyTypeObject* /*type*/, PyObject* arguments, PyObject* keywords) {
  static constexpr std::array<const char*, 7> names{"topic",  "data",    "id",   "stream",
                                                    "sender", "context", nullptr};
  PyObject* topic = nullptr;
  PyObject* data = nullptr;
  PyObject* context = Py_None;
  const char* id = nullptr;
  const char* stream = nullptr;
  const char* sender = nullptr;
  if (PyArg_ParseTupleAndKeywords(arguments, keywords, "OO|$zzzO:Event", names.data(), &topic,
                                  &data, &id, &stream, &sender, &context) == 0) {
    return nullptr;
  }
  return guarded([&] {
    if (id != nullptr && !EntryId::parse(id)) {
      throw Error(Fault::invalid_value, "id must be such as \"1700000000000-0\", not " + quote(id));
    }
    const auto or_empty = [](const char* text) { return text != nullptr ? text : ""; };
    return restore(topic, or_empty(id), or_empty(stream), or_empty(sender), data, context,
                   py::dict(), {TimeRule::Options().field, "", ""});
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(event_of(self).context);
  Py_VISIT(event_of(self).data);
  return 0;
}

int clear(PyObject* self) {
  Py_CLEAR(event_of(self).context);
  Py_CLEAR(event_of(self).data);
  return 0;
}

void deallocate_event(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  const bool collectable = event_of(self).collectable;
  if (collectable) PyObject_GC_UnTrack(self);
  clear(self);
  (collectable ? PyObject_GC_Del : PyObject_Free)(self);
  Py_DECREF(type);
}

int is_collectable(PyObject* self) { return event_of(self).collectable ? 1 : 0; }

int contains(PyObject* self, PyObject* name) {
  const auto is_there = [](const Field* field) { return py::bool_(field != nullptr); };
  const auto found =
      py::reinterpret_steal<py::object>(guarded([=] { return with_field(self, name, is_there); }));
  return found ? PyObject_IsTrue(found.ptr()) : -1;
}

Py_ssize_t length(PyObject* self) {
  const auto data = py::reinterpret_steal<py::object>(guarded([=] { return get_data(self); }));
  return data ? PyDict_Size(data.ptr()) : -1;
}

// An event with no fields is still an event.
int is_true(PyObject* /*self*/) { return 1; }

py::object iterate(PyObject* self) { return py::iter(get_data(self)); }
py::object keys(PyObject* self) { return get_data(self).attr("keys")(); }
py::object values(PyObject* self) { return get_data(self).attr("values")(); }
py::object items(PyObject* self) { return get_data(self).attr("items")(); }

/// Fits any slot whose arguments start with those of `body`.
template <auto body, class... Ignored>
PyObject* call(PyObject* self, Ignored... /*unused*/) {
  return guarded([=] { return body(self); });
}

PyObject* subscript(PyObject* self, PyObject* name) {
  return guarded([=] { return get_item(self, name); });
}

template <auto body>
PyMethodDef lookup(const char* name, const char* doc) {
  const auto method =
      +[](PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
        return guarded([=] {
          PyObject* const fallback = default_among(arguments, count, keywords);
          return body(self, arguments[0], fallback);
        });
      };
  return fast_method(name, method, doc);
}

template <auto body>
PyMethodDef method(const char* name) {
  return {name, call<body, PyObject*>, METH_NOARGS, nullptr};
}

template <auto body>
PyGetSetDef property(const char* name, const char* doc) {
  return {name, call<body, void*>, nullptr, doc, nullptr};
}

}  // namespace

py::object make_event(std::string_view packed, PyObject* context) {
  const Py_ssize_t size = std::ssize(packed);
  py::object self = owned(
      reinterpret_cast<PyObject*>(context != nullptr ? PyObject_GC_NewVar(Event, event_type, size)
                                                     : PyObject_NewVar(Event, event_type, size)));
  event_of(self.ptr()).collectable = context != nullptr;
  event_of(self.ptr()).context = Py_XNewRef(context);
  event_of(self.ptr()).data = nullptr;
  std::memcpy(bytes_of(self.ptr()), packed.data(), packed.size());
  if (context != nullptr) PyObject_GC_Track(self.ptr());
  return self;
}

const char* packed_in(py::handle event) {
  if (Py_TYPE(event.ptr()) != event_type) throw Error(Fault::invalid_type, "expected an Event");
  return bytes_of(event.ptr());
}

PyTypeObject* add_type(py::module_& module, const char* name, PyType_Spec& spec) {
  spec.flags |= Py_TPFLAGS_IMMUTABLETYPE;
  py::object type = owned(PyType_FromSpec(&spec));
  module.attr(name) = type;
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

void register_event(py::module_& module) {
  PyDateTime_IMPORT;
  if (PyDateTimeAPI == nullptr) throw py::error_already_set();
  static std::array properties{
      property<get_topic>("topic", "The topic, as text."),
      property<get_id>("id", "The entry's id, or None if the event was dispatched."),
      property<get_time>("time", "The record's own time or else its entry's, in UTC; or None."),
      property<get_stream>("stream", "The stream's key, or None if the event was dispatched."),
      property<get_sender>("sender", "The sender that was given to dispatch, or None."),
      property<get_context>("context", "The context that was given to dispatch, or None."),
      property<get_data>("data", "The fields as a dict."),
      property<get_json>("json", "The fields as strict JSON, just as a socket gets them."),
      PyGetSetDef{},
  };
  static std::array methods{
      lookup<get>("get", "get($self, name, /, default=None)\n--\n\nA field, or the default."),
      lookup<number>("number",
                     "number(name[, default])\n\nA field as a float, or as an int if a float could "
                     "not hold it exactly.\nWithout a default, raises KeyError if there is no such "
                     "field, and ValueError if it is no number."),
      method<keys>("keys"),
      method<values>("values"),
      method<items>("items"),
      method<reduce>("__reduce__"),
      PyMethodDef{},
  };
  static std::string doc =
      "Event(topic, data, *, id=None, stream=None, sender=None, context=None)\n--\n\n"
      "One record of a topic. It reads like a dict: event['Value'].\n\n"
      "A hub makes these. To test a handler, make one yourself.";
  std::array slots{
      slot(Py_tp_doc, doc.data()),
      slot(Py_tp_new, construct),
      slot(Py_tp_getset, properties.data()),
      slot(Py_tp_methods, methods.data()),
      slot(Py_tp_dealloc, deallocate_event),
      slot(Py_tp_traverse, traverse),
      slot(Py_tp_clear, clear),
      slot(Py_tp_is_gc, is_collectable),
      slot(Py_tp_repr, static_cast<reprfunc>(call<repr>)),
      slot(Py_tp_iter, static_cast<getiterfunc>(call<iterate>)),
      slot(Py_mp_subscript, subscript),
      slot(Py_mp_length, length),
      slot(Py_sq_contains, contains),
      slot(Py_nb_bool, is_true),
      PyType_Slot{},
  };
  PyType_Spec spec{"fanhub.Event", sizeof(Event), 1, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
                   slots.data()};
  event_type = add_type(module, "Event", spec);
  module.def("restore_event", &restore);
  module.def("is_flat", [](py::handle event) {
    const bool is_stored = static_cast<bool>(Packed(packed_in(event)).id());
    return is_stored && !Unpacked(event.ptr()).record().from_payload;
  });
}

}  // namespace fanhub::bindings
