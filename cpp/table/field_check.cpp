#include "table/field_check.hpp"

#include "record/quote.hpp"

namespace fanhub::table {
namespace {

constexpr std::size_t most_names = 50;

}  // namespace

void FieldCheck::expect(std::string_view option, const std::string& field, std::string_view usual) {
  if (usual.empty() || field != usual) {
    unseen_.push_back({.option = std::string(option), .field = field});
  }
}

void FieldCheck::look_in(std::span<const Field> fields) {
  if (std::ranges::equal(fields, recent_, {}, &Field::name)) return;
  std::erase_if(unseen_, [fields](const Expected& expected) {
    return find_any_case(fields, expected.field) != nullptr;
  });
  recent_.resize(fields.size());
  for (std::size_t i = 0; i < fields.size(); ++i) {
    recent_[i] = fields[i].name;
    if (names_.size() <= most_names) names_.insert(recent_[i]);
  }
}

std::vector<std::string> FieldCheck::warnings() const {
  if (names_.empty()) return {};
  std::string list;
  for (const std::string& name : names_) list += (list.empty() ? "" : ", ") + quote(name);
  std::vector<std::string> warnings;
  warnings.reserve(unseen_.size());
  for (const Expected& expected : unseen_) {
    warnings.push_back(expected.option + '=' + quote(expected.field) +
                       " names no field of the records, whose fields " +
                       (names_.size() > most_names ? "include " : "are ") + list);
  }
  return warnings;
}

}  // namespace fanhub::table
