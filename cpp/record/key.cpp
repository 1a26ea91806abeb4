#include "record/key.hpp"

#include "record/quote.hpp"
#include "record/resolver.hpp"

namespace fanhub {

bool write_key(Bytes& out, const Record& record, std::string_view field) {
  const auto size = static_cast<std::uint32_t>(record.topic.size());
  out.append({reinterpret_cast<const char*>(&size), sizeof size});
  out.append(record.topic);
  if (field.empty() || names_topic(record, field)) return true;
  thread_local Resolver resolver;
  resolver.clear();
  const auto found = resolver.value(record, field);
  if (found) out.append(found->value);
  return found.has_value();
}

std::string describe_missing_key(const Record& record, std::string_view option,
                                 std::string_view field) {
  return "a record of topic " + quote(record.topic) + " lacks the field in " + std::string(option) +
         '=' + quote(field) + ", so it replaces others that lack it too; its fields are " +
         list_names(record.fields);
}

}  // namespace fanhub
