#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "runtime/member.hpp"

namespace fanhub {

/// A hub's workers and pipes, by the caller's name for each. Each has a member for every stream.
class Crew {
 public:
  void hire(std::int64_t id, const Surroundings& around, const Work& work, const Promise& promise);
  /// Empty for a name that is unknown.
  std::list<Member>& members(std::int64_t id);
  [[nodiscard]] Figures stats(std::int64_t id);
  /// What keeps any worker or pipe from working, if anything.
  [[nodiscard]] std::optional<std::string> problem() const;
  /// The answer is how many dead letters have been put into the queue.
  void redrive(std::int64_t id, bool force, const Promise& promise);
  /// The answer is the last stats. It comes when Redis has answered the last acknowledgements, or
  /// cannot.
  void dismiss(std::int64_t id, const Promise& promise);
  void dismiss_all();
  [[nodiscard]] bool at_work() const;

 private:
  /// Frees the members that have finished. It must not be called from one of them.
  void sweep();

  std::map<std::int64_t, std::list<Member>> members_;
  std::list<Member> nobody_;
};

}  // namespace fanhub
