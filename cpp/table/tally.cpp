#include "table/tally.hpp"

#include <utility>

#include "record/packed.hpp"

namespace fanhub::table {

Tally::Tally(Shape shape, std::optional<std::string> by)
    : shape_(std::move(shape)), by_(std::move(by)) {}

void Tally::add(const Record& record) {
  key_ = std::to_string(record.topic.size()) + ':';
  key_ += record.topic;
  if (const Field* const name = by_ ? find_any_case(record.fields, *by_) : nullptr) {
    key_ += name->value;
  }
  Item& item = items_[key_];
  ++item.count;
  if (record.id < item.id) return;
  item.id = record.id;
  scratch_.clear();
  pack(scratch_, record);
  item.packed = scratch_.view();
}

Table Tally::table() const {
  Builder builder(shape_, items_.size());
  Column counts("count", Type::integer);
  std::vector<Field> fields;
  for (const auto& [key, item] : items_) {
    counts.put_word(builder.rows(), item.count);
    builder.add(Packed(item.packed.data()).unpack(fields));
  }
  Table table = builder.take();
  table.own.push_back(counts.take(table.rows));
  return table;
}

}  // namespace fanhub::table
