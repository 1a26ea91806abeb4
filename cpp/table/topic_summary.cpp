#include "table/topic_summary.hpp"

#include <utility>

#include "record/key.hpp"
#include "record/packed.hpp"

namespace fanhub::table {

TopicSummary::TopicSummary(TableOptions options, std::optional<std::string> by)
    : options_(std::move(options)), by_(std::move(by)) {
  options_.key_field = by_.value_or("");
  if (by_ && by_ != topic_key) check_.expect("by", *by_, options_.layout.name_field);
}

void TopicSummary::add(const Record& record) {
  check_.observe(record);
  key_.truncate(0);
  write_key(key_, record, by_ ? *by_ : std::string_view());
  Item& item = value_for(items_, key_.view());
  ++item.count;
  if (record.id < item.id) return;
  item.id = record.id;
  fields_ += record.fields.size() - std::exchange(item.fields, record.fields.size());
  scratch_.clear();
  pack(scratch_, record);
  item.packed = scratch_.view();
}

Table TopicSummary::table() const {
  // Fields that few records have go into one column, if their own would be mostly nulls and large.
  const std::size_t affordable = max_table_bytes / 4 / cell_bytes / (items_.size() + 1);
  const std::size_t usual = 4 * ((fields_ / (items_.size() + 1)) + 1);
  TableBuilder builder(options_, items_.size(), std::min(max_columns, std::max(affordable, usual)));
  Column counts("count", Type::integer);
  std::vector<Field> fields;
  // Unusually wide records come last, so that the usual fields are the ones that get columns.
  for (const bool wide : {false, true}) {
    for (const auto& [key, item] : items_) {
      if ((item.fields > usual) != wide) continue;
      counts.put_word(builder.rows(), item.count);
      builder.add(Packed(item.packed.data()).unpack(fields));
    }
  }
  Table table = builder.take();
  table.own.push_back(counts.take(table.rows));
  for (std::string& warning : check_.warnings()) table.warnings.push_back(std::move(warning));
  return table;
}

}  // namespace fanhub::table
