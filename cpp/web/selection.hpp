#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "web/lanes.hpp"
#include "web/request.hpp"
#include "web/terms.hpp"

namespace fanhub::web {

/// The topics and prefixes that a client of `/ws` has named, and the lanes that carry them.
/// A record stays with the lane that had its topic first, which is how it is sent only once.
class Selection {
 public:
  Selection(Hub& hub, Lanes& lanes, Selector allowed, Format format)
      : hub_(hub), lanes_(lanes), allowed_(std::move(allowed)), format_(format) {}

  struct Added {
    /// For each key, why it was refused, or nothing.
    std::vector<std::string> problems;
    /// Still held. Null if every key was refused.
    Lane* lane = nullptr;
    std::string position;
  };
  /// Throws if the options are not valid.
  Added add(const std::vector<Key>& keys, const Options& options);
  void remove(const std::vector<Key>& keys);

  /// How many keys there would be with these too.
  [[nodiscard]] std::size_t size_with(std::vector<Key> keys) const;
  /// Whether lanes that have not joined take too much memory for another to be added.
  [[nodiscard]] bool crowded(std::size_t max_topics) const;
  /// Returns the keys that the gap concerns. What they have missed may now be asked for again.
  std::vector<Key> note_gap(Lane& lane, const Gap& gap);

 private:
  /// Where the keys of one request began. Its topics are not kept.
  using Origin = std::shared_ptr<const Claim>;

  [[nodiscard]] std::string problem_of(const Key& key, const Options& options) const;
  [[nodiscard]] std::vector<Claim> claims_on(const Selector& topics) const;
  void note(const Key& key, const Origin& origin);

  Hub& hub_;
  Lanes& lanes_;
  Selector allowed_;
  Format format_;
  std::map<Key, Origin> keys_;
};

}  // namespace fanhub::web
