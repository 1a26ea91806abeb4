#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/layout.hpp"
#include "record/resolver.hpp"

namespace fanhub {

/// An object whose path is longer is one leaf, since each of its members would repeat that path.
inline constexpr std::size_t max_path_bytes = 256;

/// Whether an option names the leaf with this path, among the leaves of one record.
bool names_leaf(std::string_view option, std::string_view path, Fields leaves);
/// The same for any of a layout's topic fields.
bool is_topic_leaf(const Layout& layout, std::string_view path, Fields leaves);

/// Lists a record's *leaves*: its values that are not objects with members, each named by its path.
/// An array is one leaf, as JSON. So is an object with a declared type. JSON that is a flat field's
/// text has leaves too.
class Leaves {
 public:
  explicit Leaves(const Layout& layout);

  /// They last until the next call. Those beside the payload come first, if they are wanted.
  Fields of(const Record& record, bool with_beside);

  // About one of those leaves.
  [[nodiscard]] bool is_beside(std::size_t leaf) const { return leaf < beside_; }
  /// The names that its path is joined from.
  [[nodiscard]] std::vector<std::string> steps(const Field& leaf, std::size_t index) const;
  /// Of two leaves with one path, whether the Resolver would find the later.
  [[nodiscard]] bool overrides(std::size_t later, std::size_t earlier) const;

 private:
  /// An object that has been entered. The record itself is the first.
  struct Parent {
    std::string_view path;
    std::uint32_t parent = 0;
    std::uint32_t depth = 0;
  };

  void add(Fields members, std::uint32_t parent);

  std::set<std::string, std::less<>> declared_;
  Resolver resolver_;
  Arena arena_;
  std::vector<Field> leaves_;
  std::size_t beside_ = 0;
  /// For each leaf, its index in `parents_`. Empty for a flat record.
  std::vector<std::uint32_t> parent_of_;
  std::vector<Parent> parents_;
};

}  // namespace fanhub
