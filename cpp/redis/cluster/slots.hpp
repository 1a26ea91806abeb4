#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "redis/address.hpp"
#include "redis/commands.hpp"
#include "redis/replies.hpp"
#include "redis/request.hpp"

namespace fanhub::redis {

Slot slot_of(std::string_view key);

/// What a Cluster carries out or redirects as a whole: one command, or a transaction.
struct Unit {
  std::string_view bytes;
  std::size_t commands = 0;
  /// Its first key, and that key's slot.
  std::string_view key;
  Slot slot = 0;
};

/// The units borrow the commands' bytes.
std::vector<Unit> units_of(const Commands& commands);

/// A node's answer that a unit, which it has not carried out, belongs elsewhere.
struct Redirection {
  Node node;
  /// MOVED, for the whole slot from now on. Otherwise ASK, for this unit only.
  bool lasting = false;

  bool operator==(const Redirection&) const = default;
};

std::optional<Redirection> read_redirection(std::string_view error, const Node& sender);

/// Which master has each slot.
class SlotMap {
 public:
  /// Reads the reply to CLUSTER SLOTS. Returns every node that it names, replicas too.
  std::vector<Node> read(ReplyReader reply, const Node& sender);
  void assign(Slot slot, const Node& node);
  /// Not before a `read`.
  [[nodiscard]] const Node& owner(Slot slot) const { return masters_[owners_[slot]]; }
  /// The lowest slot of each master.
  [[nodiscard]] std::vector<Slot> first_slots() const;

 private:
  std::uint16_t index_of(const Node& node);

  std::vector<Node> masters_;
  std::vector<std::uint16_t> owners_;
};

}  // namespace fanhub::redis
