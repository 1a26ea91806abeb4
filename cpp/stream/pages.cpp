#include "stream/pages.hpp"

#include <boost/container_hash/hash.hpp>

#include "record/json_writer.hpp"

namespace fanhub::stream {
namespace {

using Type = redis::Replies::Type;

EntryId read_id(redis::Walker& replies) {
  return EntryId::parse(replies.text()).value_or(EntryId{});
}

Error not_a_stream(std::string_view key) {
  return {Fault::redis, "the key " + quote(key) + " is not a stream (WRONGTYPE)"};
}

}  // namespace

std::size_t read_entries(redis::Walker& replies, std::vector<Entry>& out) {
  const std::size_t count = replies.array();
  bool cut = false;
  for (std::size_t i = 0; i < count; ++i) {
    replies.array();
    const std::string_view id = replies.text();
    const auto [words, size] = replies.words();
    cut = cut || (words.empty() && size <= max_entry_bytes);
    if (!cut) out.push_back({.id_text = id, .words = words, .size = size});
  }
  return count;
}

void Pages::ask(redis::Commands& commands, std::span<const Want> wants) const {
  for (const Want& want : wants) {
    const std::string& key = streams_[want.stream];
    if (transactions_) commands.add({"MULTI"});
    commands.add({"XINFO", "STREAM", key});
    commands.add({"XREAD", "COUNT", std::to_string(want.count), "STREAMS", key, want.after.text()});
    if (transactions_) {
      commands.add({"EXEC"});
    } else {
      commands.add({"XINFO", "STREAM", key});
    }
  }
}

bool Pages::enter_transaction(redis::Walker& replies) {
  // MULTI's reply, then one for each command that it queued.
  for (int i = 0; i < 3; ++i) {
    const auto refused = replies.error();
    if (!refused) {
      replies.skip();
    } else if (refused->starts_with(i == 0 ? "NOPERM" : "OOM")) {
      transactions_ = false;
      return false;
    } else {
      throw redis::refusal(*refused);
    }
  }
  replies.array();
  return true;
}

std::span<Page> Pages::read(redis::Walker& replies, std::span<const Want> wants,
                            const std::function<void(std::size_t, const Error&)>& on_misfit) {
  entries_.clear();
  pages_.clear();
  std::vector<std::pair<std::size_t, std::size_t>> extents;
  for (const Want& want : wants) {
    if (transactions_ && !enter_transaction(replies)) return {};
    if (on_misfit && redis::Walker(replies).error().value_or("").starts_with("WRONGTYPE")) {
      on_misfit(want.stream, not_a_stream(streams_[want.stream]));
      for (int left = transactions_ ? 2 : 3; left > 0; --left) replies.skip();
      continue;
    }
    Page page{.stream = want.stream,
              .after = want.after,
              .info = read_info(replies, streams_[want.stream]),
              .entries = {}};
    const std::size_t first = entries_.size();
    std::size_t sent = 0;
    if (replies.array() > 0) {
      replies.array();
      replies.skip();
      sent = read_entries(replies, entries_);
    }
    const std::size_t kept = entries_.size() - first;
    page.at_end = kept == sent && (sent < want.count || entries_.back().id() == page.info.last);
    if (!transactions_ && read_info(replies, streams_[want.stream]) != page.info) continue;
    pages_.push_back(page);
    extents.emplace_back(first, kept);
  }
  for (std::size_t i = 0; i < pages_.size(); ++i) {
    pages_[i].entries = std::span(entries_).subspan(extents[i].first, extents[i].second);
  }
  return pages_;
}

StreamInfo read_info(redis::Walker& replies, std::string_view key) {
  if (const auto error = replies.error()) {
    if (error->starts_with("ERR no such key")) return {};
    if (!error->starts_with("WRONGTYPE")) throw redis::refusal(*error);
    throw not_a_stream(key);
  }
  StreamInfo info;
  info.exists = true;
  info.added = unknown_count;
  for (std::size_t pairs = replies.array() / 2; pairs > 0; --pairs) {
    const std::string_view name = replies.text();
    if (name == "length") {
      info.length = replies.integer();
    } else if (name == "entries-added") {
      info.added = replies.integer();
    } else if (name == "last-generated-id") {
      info.last = read_id(replies);
    } else if (name == "max-deleted-entry-id") {
      info.deleted = read_id(replies);
    } else if (name == "first-entry" && replies.at(Type::array)) {
      replies.array();
      info.first = read_id(replies);
      for (const std::string_view word : replies.words().words) {
        constexpr std::size_t enough = 256;
        boost::hash_combine(info.fingerprint,
                            std::hash<std::string_view>()(word.substr(0, enough)));
      }
    } else {
      replies.skip();
    }
  }
  return info;
}

}  // namespace fanhub::stream
