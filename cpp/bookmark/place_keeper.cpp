#include "bookmark/place_keeper.hpp"

#include <algorithm>
#include <utility>

#include "bookmark/hashes.hpp"
#include "record/quote.hpp"
#include "stream/groups.hpp"

namespace fanhub {
namespace {

using namespace std::chrono_literals;
using Reason = Places::Removal::Reason;

// Regular rounds write at most 2,000 fields a second and read at most 500, on average.
constexpr auto rest_per_field_written = 500us;
constexpr auto rest_per_field_read = 2ms;
// Well below Places::dead_after.
constexpr auto longest_rest = 10s;
constexpr auto read_period = 1s;
// For a caller that waits, a small hash is read each time, and a large one this much more often.
constexpr std::size_t small_hash = 100;
constexpr int haste = 20;
constexpr std::size_t most_named = 5;

stream::GroupPlace place_of(const Mark& mark) {
  return {.id = mark.id, .count = mark.basis == Mark::Basis::entry ? mark.count : unknown_count};
}

/// Names the first few, and counts the rest.
std::string listing(const std::vector<std::string_view>& identities) {
  std::string text;
  for (std::size_t i = 0; i < std::min(identities.size(), most_named); ++i) {
    (text += i == 0 ? "" : ", ") += quote(identities[i]);
  }
  if (identities.size() <= most_named) return text;
  return text + " and " + std::to_string(identities.size() - most_named) + " more";
}

}  // namespace

Places::Time wall_time() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

PlaceKeeper::PlaceKeeper(redis::Connection& connection, std::string group,
                         const Places::Options& options, Kind kind, Log& log)
    : connection_(connection),
      stream_(options.stream),
      group_(std::move(group)),
      key_(stream_ + std::string(infix) + group_),
      kind_(kind),
      log_(log),
      places_(options) {}

void PlaceKeeper::load(const Mark& live, const std::function<void()>& on_done,
                       const std::function<void(const Error&)>& on_error) {
  const auto read_places = [=, this] {
    const auto on_read = [=, this](const Places::Fields& fields) {
      check_link();
      on_fields(fields);
      on_done();
    };
    stream::read_hash(connection_, key_, on_read, [=, this](const Error& error) {
      if (give_up_hash(error)) {
        on_done();
      } else {
        on_error(Error(error.fault(), "cannot read " + quote(key_) + ": " + error.what()));
      }
    });
  };
  const auto on_place = [=, this](std::optional<stream::GroupPlace> found) {
    if (found) {
      loaded_ = saved_ = Mark{.id = found->id, .count = found->count};
      read_places();
    } else if (kind_ == Kind::found) {
      read_places();
    } else {
      saved_ = live;
      stream::write_group(connection_, stream_, group_, place_of(live), {}, read_places, on_error);
    }
  };
  if (kind_ == Kind::hash_only) {
    read_places();
  } else {
    stream::read_group(connection_, stream_, group_, on_place, on_error);
  }
}

bool PlaceKeeper::rested() const { return Clock::now() >= rest_until_; }

bool PlaceKeeper::read_due(bool waits, std::size_t keepers) const {
  const auto age = Clock::now() - read_at_;
  const auto rest =
      rest_per_field_read *
      static_cast<std::int64_t>(fields_read_ * std::max<std::size_t>(1, keepers / few_streams));
  if (waits && keepers <= few_streams) return fields_read_ <= small_hash || age * haste >= rest;
  return age >= read_period && age >= rest;
}

void PlaceKeeper::save(Steps steps, OnSaved on_saved) {
  if (!next_) next_ = Round{};
  next_->steps.read |= steps.read;
  next_->steps.move_group |= steps.move_group;
  if (on_saved) next_->waiting.push_back(std::move(on_saved));
  if (!current_) begin();
}

void PlaceKeeper::save_last(std::size_t keepers) {
  if (!next_) next_ = Round{};
  next_->last = true;
  save({.read = read_due(/*waits=*/true, keepers), .move_group = true});
}

void PlaceKeeper::begin() {
  current_ = std::exchange(next_, std::nullopt).value_or(Round{});
  write();
}

void PlaceKeeper::proceed(Step step) {
  if (!current_ || !next_ || !next_->last) {
    (this->*step)();
    return;
  }
  std::ranges::move(current_->waiting, std::back_inserter(next_->waiting));
  begin();
}

void PlaceKeeper::write() {
  const Places::Fields fields = places_.take_writes(wall_time());
  if (fields.empty() || !has_hash_) {
    places_.written(true);
    read();
    return;
  }
  const auto rest = rest_per_field_written * std::ssize(fields);
  rest_until_ = std::max(rest_until_, Clock::now() + std::min<Clock::duration>(rest, longest_rest));
  const auto on_done = [this] {
    places_.written(true);
    check_link();
    proceed(&PlaceKeeper::read);
  };
  stream::write_hash(connection_, key_, fields, on_done, [this](const Error& error) {
    places_.written(false);
    on_hash_error()(error);
  });
}

void PlaceKeeper::read() {
  if (!current_ || !current_->steps.read || !has_hash_) {
    take_over();
    return;
  }
  const auto on_read = [this](const Places::Fields& fields) {
    check_link();
    on_fields(fields);
    proceed(&PlaceKeeper::take_over);
  };
  stream::read_hash(connection_, key_, on_read, on_hash_error());
}

void PlaceKeeper::take_over() {
  if (std::vector<Places::Removal> removals = places_.takeovers(wall_time()); !removals.empty()) {
    remove(std::move(removals), &PlaceKeeper::take_over);
  } else {
    expire();
  }
}

void PlaceKeeper::expire() {
  std::vector<Places::Removal> removals;
  if (current_ && (current_->steps.read || current_->last)) {
    removals = places_.expired(wall_time(), current_->last);
  }
  remove(std::move(removals), &PlaceKeeper::move_group);
}

void PlaceKeeper::move_group() {
  std::optional<Mark> place = saved_;
  if (current_ && current_->steps.move_group) {
    if (limit_) place = limit_;
    keep_earlier(place, places_.earliest());
  }
  if (!place || place == saved_ || kind_ == Kind::hash_only) {
    end(nullptr);
    return;
  }
  const auto on_done = [this, place] {
    saved_ = place;
    end(nullptr);
  };
  stream::write_group(connection_, stream_, group_, place_of(*place),
                      {.move = true, .make_stream = kind_ == Kind::listed}, on_done,
                      [this](const Error& error) { end(&error); });
}

void PlaceKeeper::end(const Error* error) {
  failing_ = error != nullptr;
  if (error != nullptr) {
    log_.write(Level::warning, "bookmark", [&] {
      return "cannot save the places of group " + quote(group_) + ": " + error->what();
    });
  }
  const Round round = std::exchange(current_, std::nullopt).value_or(Round{});
  for (const OnSaved& on_saved : round.waiting) on_saved(error);
  if (error != nullptr && error->fault() == Fault::closed) return;
  if (next_ || (error == nullptr && places_.has_writes())) begin();
}

void PlaceKeeper::on_fields(const Places::Fields& fields) {
  read_at_ = Clock::now();
  fields_read_ = fields.size();
  const std::size_t unreadable = places_.read(fields, wall_time());
  if (unreadable == 0 || std::exchange(told_of_unreadable_, true)) return;
  log_.write(Level::warning, "unreadable place", [&] {
    return "ignoring " + std::to_string(unreadable) + " fields of " + quote(key_) +
           ", which are damaged or from a newer fanhub";
  });
}

void PlaceKeeper::remove(std::vector<Places::Removal> removals, Step next) {
  std::vector<std::string> names(removals.size());
  std::ranges::transform(removals, names.begin(), &Places::Removal::name);
  const auto note = [this, removals = std::move(removals)](const std::vector<bool>& existed) {
    for (std::size_t i = 0; i < removals.size(); ++i) places_.removed(removals[i], existed[i]);
    report(removals, existed);
  };
  if (names.empty() || !has_hash_) {
    note(std::vector<bool>(names.size(), true));
    (this->*next)();
    return;
  }
  const auto on_done = [this, note, next](const std::vector<bool>& existed) {
    note(existed);
    proceed(next);
  };
  stream::remove_from_hash(connection_, key_, names, on_done, on_hash_error());
}

void PlaceKeeper::report(const std::vector<Places::Removal>& removals,
                         const std::vector<bool>& existed) {
  const auto tell = [&](Reason reason, Level level, std::string_view kind, std::string_view why) {
    std::vector<std::string_view> identities;
    for (std::size_t i = 0; i < removals.size(); ++i) {
      if (existed[i] && removals[i].reason == reason) identities.emplace_back(removals[i].identity);
    }
    if (identities.empty()) return;
    log_.write(level, kind, [&] {
      return ("group " + quote(group_) + " has dropped the place of " + listing(identities) +
              " in stream " + quote(stream_) + ": ")
          .append(why);
    });
  };
  tell(Reason::abandoned, Level::warning, "abandoned place",
       "it has expired, since no reader came back within abandon_after");
  tell(Reason::retired, Level::warning, "retired place",
       "its reader has not come back, and another like it has carried on");
}

bool PlaceKeeper::give_up_hash(const Error& error) {
  if (!std::string_view(error.what()).contains("NOPERM")) return false;
  has_hash_ = false;
  // Other hubs' places can no longer be followed, and would hold the group for ever.
  places_.read({}, wall_time());
  log_.write(Level::warning, "no places", [&] {
    return "group " + quote(group_) + " keeps one place for all of its readers and processes, " +
           "since Redis's user lacks +hgetall +hset +hdel on " + quote(key_) + ": " + error.what();
  });
  return true;
}

std::function<void(const Error&)> PlaceKeeper::on_hash_error() {
  return [this](const Error& error) {
    if (give_up_hash(error)) {
      proceed(&PlaceKeeper::move_group);
    } else {
      end(&error);
    }
  };
}

// Another server process may have an older copy of the hash.
void PlaceKeeper::check_link() {
  if (std::exchange(link_, connection_.link_number()) != connection_.link_number()) {
    places_.rewrite();
  }
}

}  // namespace fanhub
