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

void FieldCheck::look_in(const Record& record) {
  resolver_.clear();
  std::erase_if(unseen_, [&](const Expected& expected) {
    return resolver_.find(record, expected.field) != nullptr;
  });
  // The first records' names are enough for a message.
  constexpr std::size_t most_records = 1000;
  if (++records_ > most_records) return;
  for (const Field& leaf : leaves_.of(record, /*with_beside=*/true)) {
    if (names_.size() <= most_names && !names_.contains(leaf.name)) names_.emplace(leaf.name);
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
