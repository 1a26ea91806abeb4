// The calls that are made for every value. DeferredQueue inherits them, so no Python stands
// between.
#include <array>
#include <memory>
#include <optional>

#include "bindings/event.hpp"
#include "bindings/queue_values.hpp"
#include "queue/queue.hpp"

namespace fanhub::bindings {
namespace {

using queue::Queue;
using Result = Queue::Result;

struct QueueBase {
  PyObject head;
  std::shared_ptr<Queue> queue;
};

std::shared_ptr<Queue>& slot_of(PyObject* self) {
  return reinterpret_cast<QueueBase*>(self)->queue;
}

Queue& queue_of(PyObject* self) { return *slot_of(self); }

/// A key's bytes. The buffer is lent to one call at a time, since a call may run Python code.
class Key {
 public:
  explicit Key(PyObject* key) {
    bytes_.clear();
    write_key(bytes_, key);
  }
  Key(const Key&) = delete;
  Key& operator=(const Key&) = delete;
  ~Key() { spare = std::move(bytes_); }

  operator std::string_view() const { return bytes_.view(); }

 private:
  static inline Bytes spare;
  Bytes bytes_ = std::exchange(spare, {});
};

/// Repeats `attempt(force)` until the queue does not refuse it. In between, Python starts the
/// queue, waits for room or raises, and says whether to force.
template <class Attempt>
Result admitted(PyObject* self, Attempt attempt) {
  for (bool force = false;;) {
    const Result result = slot_of(self) ? attempt(force) : Result::refused;
    if (result != Result::refused) return result;
    force = owned(PyObject_CallMethod(self, "_admit", nullptr)).is(py::bool_(true));
  }
}

/// A new reference for the queue to keep, unless it is given back.
class Offer {
 public:
  explicit Offer(PyObject* value) : opaque(Py_XNewRef(value)) {}
  Offer(const Offer&) = delete;
  Offer& operator=(const Offer&) = delete;
  ~Offer() { Py_XDECREF(static_cast<PyObject*>(opaque)); }

  bool taken_if(Result result) {
    if (result == Result::stored) opaque = nullptr;
    return result == Result::stored;
  }

  queue::Opaque opaque;
};

py::object put(PyObject* self, PyObject* name, PyObject* value) {
  const Key key(name);
  Offer offer(value);
  admitted(self, [&](bool force) { return queue_of(self).put(key, offer.opaque, force); });
  return py::none();
}

py::object try_add(PyObject* self, PyObject* name, PyObject* value) {
  const Key key(name);
  Offer offer(value);
  return py::bool_(offer.taken_if(admitted(
      self, [&](bool force) { return queue_of(self).try_add(key, offer.opaque, force); })));
}

/// For sums that only Python can do. It starts over if the value changes meanwhile.
void add_in_python(PyObject* self, std::string_view key, PyObject* by) {
  if (PyNumber_Check(by) == 0 || PyBool_Check(by)) {
    throw Error(Fault::invalid_type,
                std::string("by must be a number, not ") + Py_TYPE(by)->tp_name);
  }
  for (;;) {
    std::optional<ValueCopy> seen;
    const auto look = [&](const queue::Value& value) {
      seen.emplace(value).detach();
      return false;
    };
    admitted(self, [&](bool) { return queue_of(self).replace_if(key, look, nullptr, false); });
    const py::object old = seen ? seen->to_python() : py::object();
    if (old && PyNumber_Check(old.ptr()) == 0) {
      throw Error(Fault::invalid_type, std::string("cannot increment a key that holds a ") +
                                           Py_TYPE(old.ptr())->tp_name);
    }
    Offer sum(old ? owned(PyNumber_Add(old.ptr(), by)).ptr() : by);
    const auto unchanged = [&](const queue::Value& value) { return seen && seen->matches(value); };
    const auto store = [&](bool force) {
      return queue_of(self).replace_if(key, unchanged, sum.opaque, force);
    };
    if (sum.taken_if(admitted(self, store))) return;
  }
}

py::object increment(PyObject* self, PyObject* name, PyObject* by) {
  const Key key(name);
  int overflow = 0;
  queue::Value number;
  if (by == nullptr) {
    number = std::int64_t{1};
  } else if (PyLong_CheckExact(by)) {
    number = std::int64_t{PyLong_AsLongLongAndOverflow(by, &overflow)};
  } else if (PyFloat_CheckExact(by)) {
    number = PyFloat_AS_DOUBLE(by);
  }
  const auto add = [&](bool force) { return queue_of(self).increment(key, number, force); };
  if (overflow != 0 || number.index() == 0 || admitted(self, add) == Result::not_a_number) {
    add_in_python(self, key, by != nullptr ? by : py::int_(1).ptr());
  }
  return py::none();
}

/// (value, loan), or None if there is neither an open value nor one given.
py::object lend(PyObject* self, PyObject* name, PyObject* value) {
  const Key key(name);
  Offer offer(value);
  std::optional<ValueCopy> seen;
  std::shared_ptr<queue::Loan> loan;
  const auto show = [&](const queue::Value& lent) { seen.emplace(lent).detach(); };
  offer.taken_if(admitted(
      self, [&](bool force) { return queue_of(self).lend(key, offer.opaque, show, loan, force); }));
  return seen ? py::object(py::make_tuple(seen->to_python(), loan)) : py::none();
}

/// Takes `(key, second)`, by position or by name.
template <auto body, bool second_required>
PyObject* call(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  return guarded([=] {
    if (keywords == nullptr && count == 2) return body(self, arguments[0], arguments[1]);
    const char* const second = second_required ? "value" : "by";
    std::array<PyObject*, 2> given{count > 0 ? arguments[0] : nullptr, nullptr};
    bool fits = count < 2;
    for (Py_ssize_t i = 0; keywords != nullptr && i < PyTuple_GET_SIZE(keywords); ++i) {
      const auto is = [&](const char* name) {
        return PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, i), name) == 0;
      };
      PyObject*& place = given[is("key") ? 0 : 1];
      fits = fits && place == nullptr && (is("key") || is(second));
      place = arguments[count + i];
    }
    if (!fits || given[0] == nullptr || (second_required && given[1] == nullptr)) {
      throw Error(Fault::invalid_type, std::string("expected the arguments key and ") + second);
    }
    return body(self, given[0], given[1]);
  });
}

PyObject* attach(PyObject* self, PyObject* core) {
  return guarded([=] {
    slot_of(self) = py::handle(core).cast<std::shared_ptr<Queue>>();
    return py::none();
  });
}

PyObject* create(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyObject* const self = type->tp_alloc(type, 0);
  if (self != nullptr) std::construct_at(&slot_of(self));
  return self;
}

void deallocate_queue(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  std::destroy_at(&slot_of(self));
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

void register_queue_base(py::module_& module) {
  static std::array methods{
      fast_method("put", call<put, true>,
                  "put($self, key, value)\n--\n\nQueues a value. The key's newest wins."),
      fast_method("try_add", call<try_add, true>,
                  "try_add($self, key, value)\n--\n\nQueues a value unless the key has one that is "
                  "still to be tried. Returns whether it did."),
      fast_method("increment", call<increment, false>,
                  "increment($self, key, by=1)\n--\n\nAdds to the key's sum."),
      fast_method("_lend", call<lend, false>, nullptr),
      PyMethodDef{"_attach", attach, METH_O, nullptr},
      PyMethodDef{},
  };
  std::array slots{slot(Py_tp_new, create), slot(Py_tp_dealloc, deallocate_queue),
                   slot(Py_tp_methods, methods.data()), PyType_Slot{}};
  PyType_Spec spec{"fanhub._core.QueueBase", sizeof(QueueBase), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  add_type(module, "QueueBase", spec);
}

}  // namespace fanhub::bindings
