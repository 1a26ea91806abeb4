#pragma once

#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "bindings/bindings.hpp"
#include "record/record.hpp"

namespace fanhub::bindings {

/// A str, or bytes if the text is not UTF-8.
py::object to_python(std::string_view text);
/// The same, for text that is likely to come again soon, such as a field's name.
py::object to_python_cached(std::string_view text);
/// A container must be in its place, as for `inside`.
py::object to_python(const Field& field);
py::object to_dict(Fields fields);

/// Reads Python objects as fields, which last as long as this does.
class FieldReader {
 public:
  /// A str, bytes or an integer, and not empty. The field has no name.
  Field topic(py::handle topic);
  /// Any mapping with text keys. The fields last until the next call.
  std::vector<Field>& record(py::handle mapping);

 private:
  Field value(py::handle value, std::string_view name);
  Field unusual_value(py::handle value, std::string_view name);
  std::string_view text(py::handle text);
  std::string_view integer(py::handle number);

  Arena arena_;
  std::vector<Field> fields_;
  std::vector<py::object> borrowed_;
};

}  // namespace fanhub::bindings
