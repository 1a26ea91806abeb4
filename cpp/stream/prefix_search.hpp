#pragma once

#include <functional>
#include <map>
#include <string>

#include "stream/key_scan.hpp"

namespace fanhub::stream {

/// What lies between a stream's key and a group's name in the key of that group's dead letters.
inline constexpr std::string_view dead_letters_infix = ":dead:";

/// Finds the streams with a prefix, other than dead letters. A key that could be theirs is told
/// from a user's by its last entry, and is passed over while it has none.
class PrefixSearch {
 public:
  PrefixSearch(redis::Connection& connection, std::string prefix)
      : connection_(connection), prefix_(std::move(prefix)) {}

  /// `timer` is as in ScanOptions. A list that is neither complete nor has a failure is of far more
  /// than `max_streams`.
  void run(Timer* timer, std::function<void(KeyList)> on_done);

 private:
  void sort_out(KeyList list, std::function<void(KeyList)> on_done);

  redis::Connection& connection_;
  std::string prefix_;
  /// For the keys that could be, whether they are dead letters.
  std::map<std::string, bool> verdicts_;
};

}  // namespace fanhub::stream
