#include "groups/group_commands.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "record/json_writer.hpp"
#include "record/payload.hpp"
#include "stream/pages.hpp"

namespace fanhub::stream {
namespace {

using redis::ReplyReader;
using Pending = GroupCommands::Pending;

// XCLAIM would silently forget an entry that has been trimmed, so such a one is left to be found.
constexpr std::string_view touch_function = R"(
local function touch(id, idle, ...)
  if #redis.call('XRANGE', KEYS[1], id, id) > 0 then
    redis.call('XCLAIM', KEYS[1], ARGV[1], ARGV[2], 0, id, 'IDLE', idle, 'JUSTID', ...)
  end
end
)";
constexpr std::string_view keep_script = "for i = 3, #ARGV do touch(ARGV[i], 0) end";
constexpr std::string_view recount_script = R"(
for i = 3, #ARGV, 2 do
  if #redis.call('XPENDING', KEYS[1], ARGV[1], ARGV[i], ARGV[i], 1, ARGV[2]) > 0 then
    touch(ARGV[i], 0, 'RETRYCOUNT', ARGV[i + 1])
  end
end
)";
constexpr std::string_view leave_script = R"(
local pending = redis.call('XPENDING', KEYS[1], ARGV[1], '-', '+', 1000000, ARGV[2])
for _, entry in ipairs(pending) do
  touch(entry[1], '31536000000', 'RETRYCOUNT', string.format('%.0f', math.max(0, entry[4] - 1)))
end
if #pending == 0 then redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], ARGV[2]) end
)";
// In one step, since removing a consumer that has just read something would lose that.
constexpr std::string_view remove_script = R"(
for _, row in ipairs(redis.call('XINFO', 'CONSUMERS', KEYS[1], ARGV[1])) do
  local consumer = {}
  for i = 1, #row, 2 do consumer[row[i]] = row[i + 1] end
  if consumer.pending == 0 and consumer.idle > tonumber(ARGV[2]) then
    redis.call('XGROUP', 'DELCONSUMER', KEYS[1], ARGV[1], consumer.name)
  end
end
)";
constexpr std::string_view lease_script = R"(
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
if ARGV[2] then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) else redis.call('DEL', KEYS[1]) end
return holder and 1 or 2
)";

void add_with_ids(redis::Commands& commands, std::initializer_list<std::string_view> head,
                  std::span<const EntryId> ids, std::span<const std::string_view> tail = {}) {
  Arena arena;
  std::vector<std::string_view> words;
  words.reserve(ids.size());
  // Under load, ids come in runs that differ only after the dash.
  EntryId::Digits digits;
  std::uint64_t ms = 0;
  char* sequence = nullptr;
  for (const EntryId id : ids) {
    if (std::exchange(ms, id.ms) != id.ms || sequence == nullptr) {
      sequence = digits.data() + id.text(digits).find('-') + 1;
    }
    words.push_back(
        arena.keep({digits.data(), std::to_chars(sequence, digits.end(), id.sequence).ptr}));
  }
  words.append_range(tail);
  commands.add(head, words);
}

void send_and_forget(
    redis::Connection& connection, redis::Commands commands, GroupCommands::Done on_done = [] {}) {
  connection.send({.commands = std::move(commands),
                   .on_replies = [on_done = std::move(on_done)](ReplyReader) { on_done(); },
                   .on_error = [](const Error&) {}});
}

bool is_missing_group(std::optional<std::string_view> error) {
  if (error && !error->starts_with("NOGROUP")) throw redis::refusal(*error);
  return error.has_value();
}

std::vector<Pending> read_pending(ReplyReader& replies, std::string_view consumer = {}) {
  std::vector<Pending> pending(is_missing_group(replies.error()) ? 0 : replies.array());
  for (Pending& each : pending) {
    const std::size_t size = replies.array();
    each.id = EntryId::parse(replies.text()).value_or(EntryId{});
    each.has_own_name = replies.text() == consumer;
    replies.skip();
    each.deliveries = replies.integer();
    for (std::size_t i = 4; i < size; ++i) replies.skip();
  }
  return pending;
}

std::vector<EntryId> ids_of(std::span<const Pending> pending) {
  std::vector<EntryId> ids(pending.size());
  std::ranges::transform(pending, ids.begin(), &Pending::id);
  return ids;
}

/// Reads what XREAD or XREADGROUP gave for one stream. Returns whether no entry followed.
bool read_stream(ReplyReader& replies, std::size_t count, std::vector<Entry>& entries) {
  if (replies.array() == 0) return true;
  replies.array();
  replies.skip();
  const std::size_t sent = read_entries(replies, entries);
  if (sent > 0 && entries.empty()) throw Error(Fault::redis, "a reply was too large to keep");
  return sent == entries.size() && sent < count;
}

GroupCommands::ClaimReply read_claim(ReplyReader& replies, const std::string& key,
                                     std::span<const Pending> pending,
                                     std::vector<Entry>& entries) {
  GroupCommands::ClaimReply claim;
  const bool cut = read_entries(replies, entries) > entries.size();
  const StreamInfo info = read_info(replies, key);
  claim.entries = entries;
  claim.pending = pending;
  // The others that are missing were claimed by someone else first.
  for (const EntryId id : ids_of(pending)) {
    if (cut && (entries.empty() || id > entries.back().id())) break;
    claim.more_after = id;
    if ((info.length == 0 || id < info.first || id <= info.deleted) &&
        !std::ranges::binary_search(entries, id, {}, &Entry::id)) {
      claim.lost.push_back(id);
    }
  }
  return claim;
}

void add_watch(redis::Request& request, std::string_view key, EntryId after,
               std::chrono::milliseconds block) {
  request.commands.add({"XREAD", "COUNT", "1", "BLOCK", std::to_string(block.count()), "STREAMS",
                        key, after.text()});
  request.note_blocking(block);
}

/// Nothing is pending after `last`, which may be because the stream has gone since it was claimed.
void end_claims(redis::Connection& connection, const std::string& key, EntryId last,
                const std::function<void(const GroupCommands::ClaimReply&)>& on_claim,
                const GroupCommands::Failure& on_error) {
  if (!last) {
    on_claim({});
    return;
  }
  redis::Request request;
  request.commands.add({"XINFO", "STREAM", key});
  request.on_error = on_error;
  request.on_replies = [key, last, on_claim](ReplyReader replies) {
    const StreamInfo info = read_info(replies, key);
    GroupCommands::ClaimReply reply;
    reply.cut_short = info.length == 0 || last < info.first || last > info.last;
    on_claim(reply);
  };
  connection.send(std::move(request));
}

}  // namespace

void GroupCommands::read(redis::Connection& connection, EntryId known, Milliseconds block,
                         std::size_t count, std::function<void(const ReadReply&)> on_read,
                         Failure on_error) const {
  redis::Request request;
  const bool blocks = block > Milliseconds::zero();
  if (blocks) add_watch(request, key, known, block);
  request.commands.add({"XINFO", "GROUPS", key});
  request.commands.add({"XINFO", "STREAM", key});
  request.commands.add({"XREADGROUP", "GROUP", group, consumer, "COUNT", std::to_string(count),
                        "STREAMS", key, ">"});
  request.on_error = std::move(on_error);
  request.on_replies = [this, count, blocks, on_read = std::move(on_read)](ReplyReader replies) {
    if (blocks) replies.skip();
    ReadReply reply{.place = find_group(replies, group), .page = {}};
    Page& page = reply.page;
    page.info = read_info(replies, key);
    page.after = reply.place.value_or(GroupPlace{}).id;
    std::vector<Entry> entries;
    page.at_end = is_missing_group(replies.error()) || read_stream(replies, count, entries);
    page.entries = entries;
    on_read(reply);
  };
  connection.send(std::move(request));
}

void GroupCommands::scan(redis::Connection& connection, const std::string& stream, EntryId after,
                         Milliseconds block, std::size_t count,
                         std::function<void(const Page&)> on_page, Failure on_error) {
  const bool blocks = block > Milliseconds::zero();
  redis::Request request;
  if (blocks) add_watch(request, stream, after, block);
  request.commands.add({"XREAD", "COUNT", std::to_string(count), "STREAMS", stream, after.text()});
  request.commands.add({"XINFO", "STREAM", stream});
  request.on_error = std::move(on_error);
  request.on_replies = [=, on_page = std::move(on_page)](ReplyReader replies) {
    if (blocks) replies.skip();
    std::vector<Entry> entries;
    Page page;
    page.after = after;
    page.at_end = read_stream(replies, count, entries);
    page.entries = entries;
    page.info = read_info(replies, stream);
    on_page(page);
  };
  connection.send(std::move(request));
}

void GroupCommands::claim(redis::Connection& connection, EntryId after,
                          std::optional<Milliseconds> idle, std::size_t count,
                          std::function<void(const ClaimReply&)> on_claim, Failure on_error) const {
  const std::string ms = std::to_string(idle.value_or(Milliseconds::zero()).count());
  const std::string from = '(' + after.text();
  const std::string most = std::to_string(count);
  std::vector<std::string_view> words{"XPENDING", key, group, "IDLE", ms, from, "+", most};
  if (!idle) words.emplace_back(consumer);
  redis::Request request;
  request.commands.add(words, {});
  request.on_error = on_error;
  request.on_replies = [this, &connection, after, ms, counts = idle.has_value(),
                        on_claim = std::move(on_claim),
                        on_error = std::move(on_error)](ReplyReader replies) {
    std::vector<Pending> pending = read_pending(replies, consumer);
    if (!counts) std::erase_if(pending, [](const Pending& each) { return each.deliveries != 1; });
    if (pending.empty()) {
      end_claims(connection, key, after, on_claim, on_error);
      return;
    }
    for (Pending& each : pending) each.deliveries += counts ? 1 : 0;
    redis::Request second;
    constexpr std::array<std::string_view, 2> uncounted{"RETRYCOUNT", "1"};
    add_with_ids(second.commands, {"XCLAIM", key, group, consumer, ms}, ids_of(pending),
                 std::span(uncounted).first(counts ? 0 : 2));
    second.commands.add({"XINFO", "STREAM", key});
    second.on_error = on_error;
    second.on_replies = [this, on_claim, pending = std::move(pending)](ReplyReader claimed) {
      std::vector<Entry> entries;
      on_claim(read_claim(claimed, key, pending, entries));
    };
    connection.send(std::move(second));
  };
  connection.send(std::move(request));
}

void GroupCommands::join(redis::Connection& connection,
                         std::function<GroupPlace(const StreamInfo&)> choose, Done on_done,
                         Failure on_error) const {
  redis::Request request;
  request.commands.add({"XINFO", "STREAM", key});
  request.on_error = on_error;
  request.on_replies = [this, &connection, choose = std::move(choose), on_done = std::move(on_done),
                        on_error = std::move(on_error)](ReplyReader replies) {
    const StreamInfo info = read_info(replies, key);
    if (!info.counted()) throw Error(Fault::redis, "consumer groups need Redis 7 or later");
    const GroupPlace place = choose(info);
    // A group that has a count is told by it from one that XGROUP SETID has moved. `write_group`
    // gives no count of 0, and reports whatever this fails of.
    if (place.count == 0) {
      redis::Commands create;
      add_group_creation(create, key, group, place, makes_stream);
      send_and_forget(connection, std::move(create));
    }
    write_group(connection, key, group, place, {.make_stream = makes_stream}, on_done, on_error);
  };
  connection.send(std::move(request));
}

void GroupCommands::acknowledge(redis::Connection& connection, std::span<const EntryId> ids,
                                std::optional<EntryId> done_before,
                                std::function<void(std::span<const EntryId>)> on_done,
                                Failure on_error) const {
  redis::Request request;
  add_with_ids(request.commands, {"XACK", key, group}, ids);
  if (done_before) {
    request.commands.add({"XPENDING", key, group, "-", done_before->previous().text(), "1000000"});
  }
  request.on_error = std::move(on_error);
  request.on_replies = [done_before, on_done = std::move(on_done)](ReplyReader replies) {
    replies.integer();
    on_done(done_before ? ids_of(read_pending(replies)) : std::vector<EntryId>());
  };
  connection.send(std::move(request));
}

void GroupCommands::dead_letter(redis::Connection& connection, EntryId id,
                                const std::string& reason, const std::string& fallback_json,
                                Done on_done, Failure on_error) const {
  const std::string id_text = id.text();
  Bytes note;
  write_json(note, std::array{Field{.name = "format", .value = "1", .kind = Kind::integer},
                              Field{.name = "id", .value = id_text},
                              Field{.name = "error", .value = reason}});
  redis::Request request;
  request.commands.add({"XRANGE", key, id_text, id_text});
  request.on_error = on_error;
  request.on_replies = [this, &connection, id_text, dead = dead_key(), fallback_json,
                        note = std::string(note.view()), on_done = std::move(on_done),
                        on_error = std::move(on_error)](ReplyReader replies) {
    std::vector<Entry> entries;
    read_entries(replies, entries);
    std::vector<std::string_view> words;
    if (!entries.empty()) words.assign(entries[0].words.begin(), entries[0].words.end());
    if (words.empty() && !fallback_json.empty()) words = {default_payload_field, fallback_json};
    words.insert(words.end(), {dead_letter_field, note});
    redis::Request second;
    second.commands.add(std::array<std::string_view, 3>{"XADD", dead, "*"}, words);
    second.on_error = on_error;
    second.on_replies = [this, &connection, id_text, on_done](ReplyReader added) {
      added.text();
      // Until then, each crash would write the letter again.
      redis::Commands acknowledgement;
      acknowledgement.add({"XACK", key, group, id_text});
      send_and_forget(connection, std::move(acknowledgement));
      on_done();
    };
    connection.send(std::move(second));
  };
  connection.send(std::move(request));
}

void GroupCommands::remove_letters(redis::Connection& connection, std::span<const EntryId> ids,
                                   Done on_done, Failure on_error) const {
  redis::Request request;
  add_with_ids(request.commands, {"XDEL", dead_key()}, ids);
  request.on_error = std::move(on_error);
  request.on_replies = [on_done = std::move(on_done)](ReplyReader replies) {
    replies.integer();
    on_done();
  };
  connection.send(std::move(request));
}

void GroupCommands::recount(redis::Connection& connection, std::span<const Pending> entries,
                            Done on_done, Failure on_error) const {
  Arena arena;
  std::vector<std::string_view> words;
  for (const Pending& each : entries) {
    words.insert(words.end(),
                 {arena.keep(each.id.text()), arena.keep(std::to_string(each.deliveries))});
  }
  const std::string script = std::string(touch_function).append(recount_script);
  redis::Request request;
  request.commands.add(std::array<std::string_view, 6>{"EVAL", script, "1", key, group, consumer},
                       words);
  request.on_error = std::move(on_error);
  request.on_replies = [on_done = std::move(on_done)](ReplyReader replies) {
    if (const auto error = replies.error()) throw redis::refusal(*error);
    on_done();
  };
  connection.send(std::move(request));
}

void GroupCommands::lease(redis::Connection& connection, const std::string& holder,
                          Milliseconds length, std::function<void(Lease)> on_answer,
                          Failure on_error) const {
  redis::Request request;
  request.commands.add(
      {"EVAL", lease_script, "1", lease_key(), holder, std::to_string(length.count())});
  request.on_error = std::move(on_error);
  request.on_replies = [on_answer = std::move(on_answer)](ReplyReader replies) {
    on_answer(static_cast<Lease>(replies.integer()));
  };
  connection.send(std::move(request));
}

void GroupCommands::end_lease(redis::Connection& connection, const std::string& holder,
                              Done on_done) const {
  redis::Commands commands;
  commands.add({"EVAL", lease_script, "1", lease_key(), holder});
  send_and_forget(connection, std::move(commands), std::move(on_done));
}

void GroupCommands::keep(redis::Connection& connection, std::span<const EntryId> ids) const {
  redis::Commands commands;
  const std::string script = std::string(touch_function).append(keep_script);
  // Redis serves nobody else during a script.
  constexpr std::size_t most = 1000;
  for (; !ids.empty(); ids = ids.subspan(std::min(most, ids.size()))) {
    add_with_ids(commands, {"EVAL", script, "1", key, group, consumer},
                 ids.first(std::min(most, ids.size())));
  }
  send_and_forget(connection, std::move(commands));
}

void GroupCommands::remove_idle(redis::Connection& connection, Milliseconds idle) const {
  redis::Commands commands;
  commands.add({"EVAL", remove_script, "1", key, group, std::to_string(idle.count())});
  send_and_forget(connection, std::move(commands));
}

void GroupCommands::leave(redis::Connection& connection, Done on_done) const {
  redis::Commands commands;
  commands.add(
      {"EVAL", std::string(touch_function).append(leave_script), "1", key, group, consumer});
  send_and_forget(connection, std::move(commands), std::move(on_done));
}

}  // namespace fanhub::stream
