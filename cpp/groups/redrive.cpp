#include "groups/redrive.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <utility>

#include "record/packed.hpp"
#include "record/payload.hpp"
#include "record/quote.hpp"

namespace fanhub {
namespace {

using namespace std::chrono_literals;

/// The id of the entry that a letter holds. Empty if it holds none, or has a later format.
std::optional<EntryId> entry_id(const Entry& letter, JsonReader& json) {
  const auto words = letter.words;
  if (words.size() < 4 || words[words.size() - 2] != dead_letter_field) return std::nullopt;
  std::vector<Field> note;
  Arena arena;
  if (json.read({.name = {}, .value = words.back()}, note, arena)) return std::nullopt;
  const Field* const format = find_member(inside(note.front()), "format");
  const Field* const id = find_member(inside(note.front()), "id");
  if (format == nullptr || format->value != "1" || id == nullptr) return std::nullopt;
  return EntryId::parse(id->value);
}

}  // namespace

Redrive::Redrive(const ConsumerContext& context, const Progress& progress)
    : context_(context),
      progress_(progress),
      reader_(context.options, context.settings, context.commands.key),
      tracker_(AckTracker::Mode::one_try, context.wake) {}

void Redrive::add(std::shared_ptr<Call> call) {
  call->taken = true;
  ++call->unfinished;
  calls_.push_back(std::move(call));
}

void Redrive::advance() {
  if (Clock::now() >= remove_at_) remove_done(nullptr);
  step();
}

void Redrive::remove_done(const std::shared_ptr<void>& until_done) {
  std::deque<Poison> failed;
  tracker_.collect(failed);
  for (const Poison& poison : failed) {
    release(poison.id, /*done=*/false);
    tracker_.settle(poison.id);
    context_.log.write(Level::error, "redriven", [&] {
      return context_.name() + ": entry " + poison.id.text() + " failed again, and stays in " +
             quote(context_.commands.dead_key());
    });
  }
  std::vector<EntryId> settled;
  tracker_.take_settled(settled);
  for (const EntryId id : settled) release(id, /*done=*/true);
  if (done_.empty()) return;

  const auto ids = std::make_shared<std::vector<EntryId>>(std::exchange(done_, {}));
  const auto on_done = [this, ids, until_done, alive = std::weak_ptr(alive_)] {
    if (alive.expired()) return;
    for (const EntryId id : *ids) in_hand_.erase(id);
  };
  const auto on_error = [this, ids, alive = std::weak_ptr(alive_)](const Error& error) {
    if (alive.expired()) return;
    done_.insert(done_.end(), ids->begin(), ids->end());
    remove_at_ = Clock::now() + 250ms;
    context_.warn(error);
  };
  context_.commands.remove_letters(context_.writer, *ids, on_done, on_error);
}

void Redrive::release(EntryId id, bool done) {
  const auto letters = letters_.find(id);
  if (letters == letters_.end()) return;
  for (const EntryId letter : letters->second.ids) {
    if (done) {
      done_.push_back(letter);
    } else {
      in_hand_.erase(letter);
    }
  }
  letters_.erase(letters);
}

void Redrive::step() {
  while (!reading_ && !calls_.empty() && tracker_.valid()) {
    const bool full = tracker_.unacknowledged() >= AckTracker::max_entries / 2 ||
                      tracker_.bytes() >= AckTracker::max_bytes / 2;
    if (!pass_.round.empty() && (full || pass_.read_all || pass_.searched)) {
      search();
    } else if (pass_.read_all) {
      end_pass();
    } else if (full || (context_.options.is_pipe() && pass_.round.empty() &&
                        tracker_.unacknowledged() > 0 && pass_.last)) {
      // Each of a pipe's rounds costs a search, so it starts with all of the room.
      return;
    } else {
      scan(context_.commands.dead_key(), pass_.after, pass_.letter_size.count(),
           std::bind_front(&Redrive::on_letters, this));
    }
  }
}

// On the connection that removes letters, so that none is read after it has left `in_hand_`.
void Redrive::scan(const std::string& key, EntryId after, std::size_t count,
                   std::function<void(const Page&)> on_page) {
  reading_ = true;
  const auto on_answer = [this, on_page = std::move(on_page),
                          alive = std::weak_ptr(alive_)](const Page& page) {
    if (alive.expired()) return;
    reading_ = false;
    if (!calls_.empty() && tracker_.valid()) on_page(page);
    advance();
  };
  const auto on_error = [this, alive = std::weak_ptr(alive_)](const Error& error) {
    if (alive.expired()) return;
    reading_ = false;
    stop(error);
  };
  stream::GroupCommands::scan(context_.writer, key, after, 0ms, count, on_answer, on_error);
}

void Redrive::on_letters(const Page& page) {
  pass_.letter_size.observe(page, unknown_count);
  const EntryId last = pass_.last.value_or(page.info.last);
  pass_.last = last;
  for (const Entry& letter : page.entries) {
    pass_.after = letter.id();
    if (pass_.after <= last && !in_hand_.contains(pass_.after)) gather(letter);
  }
  pass_.read_all = page.at_end || pass_.after >= last;
  if (!context_.options.is_pipe()) give(nullptr);
}

void Redrive::gather(const Entry& letter) {
  const std::optional<EntryId> id = entry_id(letter, notes_);
  Entry entry = letter;
  if (id) entry.words = letter.words.first(letter.words.size() - 2);
  bool has_records = false;
  const bool fits = id && reader_.read(entry, *id, [&](const Record& /*record*/, auto /*key*/) {
    has_records = true;
  });
  if (!fits) ++pass_.unreadable;
  if (!id || (!fits && !has_records)) return;
  const std::size_t hash = boost::hash_range(entry.words.begin(), entry.words.end());
  const auto [letters, is_new] = letters_.try_emplace(*id, Letters{.hash = hash, .ids = {}});
  // Another entry had this id, in an earlier life of the stream. This one waits for the next call.
  if (letters->second.hash != hash) return;
  letters->second.ids.push_back(letter.id());
  in_hand_.insert(letter.id());
  if (!is_new) return;

  std::shared_ptr<AckTracker::Siblings> siblings;
  std::vector<std::pair<std::string, Candidate>> candidates;
  reader_.read(entry, *id, [&](const Record& record, std::string_view key) {
    candidates.emplace_back(key,
                            Candidate{.id = *id, .delivery = tracker_.issue(record, siblings)});
  });
  // The records that fit are given, and the letter stays for the others.
  if (!fits && siblings) siblings->poison = {.id = *id, .reason = {}, .json = {}};
  tracker_.enter(*id, /*settled=*/candidates.empty());
  for (auto& [key, candidate] : candidates) {
    Candidate& kept = pass_.round[key];
    // An entry's records come last first.
    if (!kept.delivery || kept.id < candidate.id) std::swap(kept, candidate);
    if (candidate.delivery) supersede(candidate);
  }
}

void Redrive::supersede(const Candidate& candidate) {
  ++pass_.superseded;
  candidate.delivery->done();
}

void Redrive::abandon(EntryId id) {
  release(id, /*done=*/false);
  tracker_.forget(id);
}

void Redrive::search() {
  if (!pass_.searched) {
    const auto id_of = [](const auto& keyed) { return keyed.second.id; };
    pass_.searched = std::ranges::min_element(pass_.round, {}, id_of)->second.id.previous();
  }
  const auto on_page = [this, place = progress_.place()](const Page& page) {
    on_entries(page);
    // The search must have seen all that the consumer has queued, which goes on reading meanwhile.
    const bool ahead = progress_.place() == place || progress_.place() <= pass_.searched;
    if (pass_.round.empty() || (page.at_end && ahead)) give(&page.info);
  };
  scan(context_.commands.key, *pass_.searched, pass_.entry_size.count(), on_page);
}

void Redrive::on_entries(const Page& page) {
  pass_.entry_size.observe(page, unknown_count);
  for (const Entry& entry : page.entries) {
    const EntryId id = entry.id();
    pass_.searched = id;
    reader_.read(entry, id, [&](const Record& /*record*/, std::string_view key) {
      const auto found = pass_.round.find(key);
      if (found == pass_.round.end()) return;
      Candidate& candidate = found->second;
      candidate.in_stream = candidate.in_stream || id == candidate.id;
      if (id <= candidate.id) return;
      supersede(candidate);
      pass_.round.erase(found);
    });
  }
}

void Redrive::give(const StreamInfo* info) {
  // Whether the search has seen every entry that ever followed this one.
  const auto proven = [&](const Candidate& candidate) {
    const EntryId id = candidate.id;
    const bool whole = candidate.in_stream && info->length > 0 && info->first <= id;
    return (whole || info->last == id) && info->deleted <= id && progress_.lost_through() <= id;
  };
  Call& call = *calls_.front();
  std::vector<std::pair<std::string, std::unique_ptr<queue::Delivery>>> deliveries;
  for (auto& [key, candidate] : std::exchange(pass_.round, {})) {
    if (info == nullptr || call.force || proven(candidate)) {
      deliveries.emplace_back(key, std::move(candidate.delivery));
    } else {
      pass_.unproven += tracker_.holds(candidate.id) ? 1 : 0;
      abandon(candidate.id);
    }
  }
  pass_.searched.reset();
  if (deliveries.empty()) return;
  std::ranges::sort(deliveries, {}, [](const auto& keyed) {
    return Packed(keyed.second->bytes.data()).record_id();
  });
  if (!context_.options.queue->put_all(deliveries)) {
    stop(Error(Fault::closed, "the queue is closed"));
    return;
  }
  call.given += std::ssize(deliveries);
  context_.options.queue->trigger();
}

void Redrive::end_pass() {
  const auto say = [this](Level level, const char* kind, std::int64_t count, const char* what) {
    if (count == 0) return;
    context_.log.write(level, kind, [&] {
      return std::to_string(count) + " dead letters in " + quote(context_.commands.dead_key()) +
             what;
    });
  };
  say(Level::info, "superseded letters", pass_.superseded,
      " were dropped, since their keys have newer entries");
  say(Level::warning, "unproven letters", pass_.unproven,
      " stay, since newer entries of their keys may have left the stream; force=True writes them");
  say(Level::warning, "unreadable letters", pass_.unreadable,
      " stay, since they cannot be decoded or lack a field of the key");
  pass_ = Pass();
  --calls_.front()->unfinished;
  calls_.pop_front();
}

void Redrive::stop(const Error& why) {
  for (const auto& call : std::exchange(calls_, {})) call->error = why;
  for (const auto& [key, candidate] : pass_.round) abandon(candidate.id);
  pass_ = Pass();
}

}  // namespace fanhub
