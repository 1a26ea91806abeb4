#include "stream/pages.hpp"

#include <boost/container_hash/hash.hpp>
#include <utility>

#include "record/quote.hpp"
#include "redis/hello.hpp"

namespace fanhub::stream {
namespace {

using Type = redis::Replies::Type;

EntryId read_id(redis::ReplyReader& replies) {
  return EntryId::parse(replies.text()).value_or(EntryId{});
}

std::size_t count_of(const PageQuery& query) { return query.count + (query.overlap ? 1 : 0); }

Error not_a_stream(std::string_view key) {
  return {Fault::redis, "the key " + quote(key) + " is not a stream (WRONGTYPE)"};
}

/// Reads the reply to HELLO, which a proxy may refuse.
bool read_is_replica(redis::ReplyReader& replies) {
  if (replies.error()) return false;
  const bool replica = redis::read_hello(replies).role != "master";
  replies.skip();
  return replica;
}

}  // namespace

std::size_t fingerprint_of(std::span<const std::string_view> words) {
  constexpr std::size_t enough = 256;
  std::size_t hash = 0;
  for (const std::string_view word : words) {
    boost::hash_combine(hash, std::hash<std::string_view>()(word.substr(0, enough)));
  }
  return hash;
}

std::size_t read_entries(redis::ReplyReader& replies, std::vector<Entry>& out) {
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

void Pages::ask(redis::Commands& commands, std::span<const PageQuery> queries) const {
  if (asks_role_) commands.add({"HELLO", "2"});
  for (const PageQuery& query : queries) {
    const std::string& key = query.key;
    const bool brackets = !query.expects_end;
    if (brackets && transactions_) commands.add({"MULTI"});
    if (brackets) commands.add({"XINFO", "STREAM", key});
    commands.add({"XREAD", "COUNT", std::to_string(count_of(query)), "STREAMS", key,
                  (query.overlap ? query.after.previous() : query.after).text()});
    if (brackets && transactions_) {
      commands.add({"EXEC"});
    } else {
      commands.add({"XINFO", "STREAM", key});
    }
  }
}

Pages::Extent Pages::read_page(redis::ReplyReader& replies, const PageQuery& query, Page& page) {
  Extent extent{.first = entries_.size()};
  std::size_t sent = 0;
  if (replies.array() > 0) {
    replies.array();
    replies.skip();
    sent = read_entries(replies, entries_);
  }
  extent.size = entries_.size() - extent.first;
  page.at_end =
      extent.size == sent && (sent < count_of(query) || entries_.back().id() == page.info.last);
  if (query.overlap && extent.size > 0 && entries_[extent.first].id() == query.after) {
    page.overlap = entries_[extent.first++];
    --extent.size;
  }
  return extent;
}

void Pages::read_expected(redis::ReplyReader& replies, const PageQuery& query) {
  redis::ReplyReader entries = replies;
  replies.skip();
  redis::ReplyReader counters = replies;
  replies.skip();
  if (redis::ReplyReader(entries).error() || redis::ReplyReader(counters).error()) return;
  Page page{.stream = query.stream,
            .after = query.after,
            .info = read_info(counters, query.key),
            .entries = {}};
  const Extent extent = read_page(entries, query, page);
  const StreamInfo& info = page.info;
  if (page.overlap && entries_.back().id() == info.last && info.length > 0 &&
      info.first <= query.after && info.deleted < query.after) {
    pages_.push_back(page);
    extents_.push_back(extent);
  }
}

bool Pages::enter_transaction(redis::ReplyReader& replies) {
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

std::span<Page> Pages::read(
    redis::ReplyReader& replies, std::span<const PageQuery> queries,
    const std::function<void(const PageQuery&, const Error&)>& on_wrong_type) {
  entries_.clear();
  pages_.clear();
  extents_.clear();
  const bool knows_role = std::exchange(asks_role_, false);
  const bool replica = knows_role && read_is_replica(replies);
  for (const PageQuery& query : queries) {
    if (query.expects_end) {
      read_expected(replies, query);
      continue;
    }
    if (transactions_ && !enter_transaction(replies)) return {};
    if (on_wrong_type &&
        redis::ReplyReader(replies).error().value_or("").starts_with("WRONGTYPE")) {
      on_wrong_type(query, not_a_stream(query.key));
      for (int left = transactions_ ? 2 : 3; left > 0; --left) replies.skip();
      continue;
    }
    Page page{.stream = query.stream,
              .after = query.after,
              .info = read_info(replies, query.key),
              .entries = {}};
    const Extent extent = read_page(replies, query, page);
    if (!transactions_ && read_info(replies, query.key) != page.info) continue;
    // On a Cluster, only masters are read.
    if (page.info.last < query.after && !connection_.clustered()) {
      asks_role_ = true;
      if (!knows_role) continue;
      page.short_replica = page.may_be_late = replica;
    }
    pages_.push_back(page);
    extents_.push_back(extent);
  }
  for (std::size_t i = 0; i < pages_.size(); ++i) {
    pages_[i].entries = std::span(entries_).subspan(extents_[i].first, extents_[i].size);
  }
  return pages_;
}

StreamInfo read_info(redis::ReplyReader& replies, std::string_view key) {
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
    } else if (name == "radix-tree-keys") {
      info.blocks = replies.integer();
    } else if (name == "first-entry" && replies.at(Type::array)) {
      replies.array();
      info.first = read_id(replies);
      const auto [words, size] = replies.words();
      info.fingerprint = fingerprint_of(words);
      info.first_bytes = size;
    } else if (name == "last-entry" && replies.at(Type::array)) {
      replies.array();
      replies.skip();
      info.last_bytes = replies.words().bytes;
    } else {
      replies.skip();
    }
  }
  return info;
}

}  // namespace fanhub::stream
