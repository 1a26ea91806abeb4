#include "redis/cluster/slots.hpp"

#include <algorithm>
#include <boost/crc.hpp>
#include <span>

#include "base/text.hpp"

namespace fanhub::redis {
namespace {

constexpr std::size_t slot_count = 16384;

/// Takes one command off the front of what Commands wrote.
void take_command(std::string_view& bytes, std::vector<std::string_view>& words) {
  const auto take_length = [&bytes] {
    const std::string_view queue = take_until(bytes, '\n');
    return parse_number<std::size_t>(queue.substr(1, queue.size() - 2)).value_or(0);
  };
  words.resize(take_length());
  for (std::string_view& word : words) {
    const std::size_t size = take_length();
    word = bytes.substr(0, size);
    bytes.remove_prefix(size + 2);
  }
}

std::optional<std::string_view> first_key(std::span<const std::string_view> words) {
  const std::string_view name = words.front();
  std::size_t place = 1;
  if (name == "XINFO" || name == "XGROUP") {
    place = 2;
  } else if (name == "EVAL") {
    place = 3;
  } else if (name == "XREAD" || name == "XREADGROUP") {
    // A group or a consumer may itself be called STREAMS.
    place = name == "XREAD" ? 1 : 4;
    while (place < words.size() && words[place++] != "STREAMS") continue;
  }
  return place < words.size() ? std::optional(words[place]) : std::nullopt;
}

/// A node that does not know its own host leaves it out.
Node node_at(std::string_view host, std::int64_t port, const Node& sender) {
  if (host.empty() || host == "?") host = sender.host;
  return {.host = std::string(host.empty() ? "localhost" : host),
          .port = static_cast<std::uint16_t>(port)};
}

Node read_node(ReplyReader& reply, const Node& sender) {
  const std::size_t size = reply.array();
  std::string_view host;
  if (reply.at(Replies::Type::nil)) {
    reply.skip();
  } else {
    host = reply.text();
  }
  const std::int64_t port = reply.integer();
  for (std::size_t i = 2; i < size; ++i) reply.skip();
  return node_at(host, port, sender);
}

}  // namespace

Slot slot_of(std::string_view key) {
  // Only a tag counts, if there is one: the text between the first { and the next }.
  const std::size_t open = key.find('{');
  const std::size_t close = key.find('}', open);
  if (close != std::string_view::npos && close > open + 1) {
    key = key.substr(open + 1, close - open - 1);
  }
  boost::crc_xmodem_t crc;
  crc.process_bytes(key.data(), key.size());
  return static_cast<Slot>(crc.checksum() % slot_count);
}

std::vector<Unit> units_of(const Commands& commands) {
  std::vector<Unit> units;
  std::vector<std::string_view> words;
  for (std::string_view rest = commands.bytes(); !rest.empty();) {
    const std::string_view start = rest;
    Unit& unit = units.emplace_back();
    std::optional<std::string_view> key;
    bool open = false;
    do {
      take_command(rest, words);
      ++unit.commands;
      if (!key) key = first_key(words);
      open = words.front() == "MULTI" || (open && words.front() != "EXEC");
    } while (open && !rest.empty());
    unit.bytes = start.substr(0, start.size() - rest.size());
    unit.key = key.value_or("");
    unit.slot = slot_of(unit.key);
  }
  return units;
}

std::optional<Redirection> read_redirection(std::string_view error, const Node& sender) {
  const std::string_view kind = take_until(error, ' ');
  take_until(error, ' ');
  const std::size_t colon = error.rfind(':');
  if ((kind != "MOVED" && kind != "ASK") || colon == std::string_view::npos) return std::nullopt;
  const auto port = parse_number<std::uint16_t>(error.substr(colon + 1));
  if (!port) return std::nullopt;
  return Redirection{.node = node_at(error.substr(0, colon), *port, sender),
                     .lasting = kind == "MOVED"};
}

std::vector<Node> SlotMap::read(ReplyReader reply, const Node& sender) {
  // A slot that nobody has is left to the sender, which will say so.
  SlotMap map;
  map.owners_.assign(slot_count, map.index_of(sender));
  std::vector<Node> nodes;
  for (std::size_t ranges = reply.array(); ranges > 0; --ranges) {
    const std::size_t size = reply.array();
    const auto first = static_cast<std::size_t>(reply.integer());
    const auto last = static_cast<std::size_t>(reply.integer());
    for (std::size_t i = 2; i < size; ++i) {
      const Node node = read_node(reply, sender);
      if (std::ranges::find(nodes, node) == nodes.end()) nodes.push_back(node);
      if (i == 2 && first <= last && last < slot_count) {
        std::ranges::fill(std::span(map.owners_).subspan(first, last - first + 1),
                          map.index_of(node));
      }
    }
  }
  *this = std::move(map);
  return nodes;
}

void SlotMap::assign(Slot slot, const Node& node) { owners_[slot] = index_of(node); }

std::vector<Slot> SlotMap::first_slots() const {
  std::vector<Slot> slots;
  std::vector<bool> seen(masters_.size());
  for (std::size_t slot = 0; slot < owners_.size(); ++slot) {
    if (!seen[owners_[slot]]) slots.push_back(static_cast<Slot>(slot));
    seen[owners_[slot]] = true;
  }
  return slots;
}

std::uint16_t SlotMap::index_of(const Node& node) {
  const auto index = std::ranges::find(masters_, node) - masters_.begin();
  if (index == std::ssize(masters_)) masters_.push_back(node);
  return static_cast<std::uint16_t>(index);
}

}  // namespace fanhub::redis
