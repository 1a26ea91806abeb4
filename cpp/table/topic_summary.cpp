#include "table/topic_summary.hpp"

#include <utility>

#include "record/packed.hpp"

namespace fanhub::table {

TopicSummary::TopicSummary(TableOptions options, std::optional<std::string> by)
    : options_(std::move(options)), by_(std::move(by)) {
  if (by_) check_.expect("by", *by_, name_field);
}

void TopicSummary::add(const Record& record) {
  check_.observe(record.fields);
  const auto size = static_cast<std::uint32_t>(record.topic.size());
  key_.truncate(0);
  key_.append({reinterpret_cast<const char*>(&size), sizeof size});
  key_.append(record.topic);
  if (const Field* const name = by_ ? find_any_case(record.fields, *by_) : nullptr) {
    key_.append(name->value);
  }
  auto found = items_.find(key_.view());
  if (found == items_.end()) found = items_.try_emplace(std::string(key_.view())).first;
  Item& item = found->second;
  ++item.count;
  if (record.id < item.id) return;
  item.id = record.id;
  scratch_.clear();
  pack(scratch_, record);
  item.packed = scratch_.view();
}

Table TopicSummary::table() const {
  TableBuilder builder(options_, items_.size());
  Column counts("count", Type::integer);
  std::vector<Field> fields;
  for (const auto& [key, item] : items_) {
    counts.put_word(builder.rows(), item.count);
    builder.add(Packed(item.packed.data()).unpack(fields));
  }
  Table table = builder.take();
  table.own.push_back(counts.take(table.rows));
  for (std::string& warning : check_.warnings()) table.warnings.push_back(std::move(warning));
  return table;
}

}  // namespace fanhub::table
