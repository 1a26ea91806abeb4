#include "record/quote.hpp"

#include <ranges>
#include <vector>

#include "record/json_writer.hpp"

namespace fanhub {
namespace {

constexpr std::size_t longest_quoted = 80;

void add_paths(Fields fields, const std::string& parent, std::size_t most,
               std::vector<std::string>& paths) {
  for (const Field& field : Members(fields)) {
    if (paths.size() == most) return;
    std::string path = parent + std::string(field.name.substr(0, longest_quoted + 1));
    if (field.kind == Kind::object && field.descendants > 0) {
      add_paths(inside(field), path + '.', most, paths);
    } else {
      paths.push_back(std::move(path));
    }
  }
}

}  // namespace

std::string quote(std::string_view text) {
  Bytes out;
  write_json_string(out, text.substr(0, longest_quoted));
  if (text.size() > longest_quoted) out.append("...");
  return std::string(out.view());
}

std::string list_names(Fields fields) {
  constexpr std::size_t most = 20;
  std::vector<std::string> paths;
  add_paths(fields, "", most + 1, paths);
  std::string names;
  for (const std::string& path : paths | std::views::take(most))
    (names += names.empty() ? "" : ", ") += quote(path);
  return '[' + names + (paths.size() > most ? ", ...]" : "]");
}

}  // namespace fanhub
