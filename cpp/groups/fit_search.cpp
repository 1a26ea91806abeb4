#include "groups/fit_search.hpp"

#include <utility>

#include "record/quote.hpp"

namespace fanhub {

void FitSearch::step(redis::Connection& connection, const Poison& misfit,
                     std::chrono::milliseconds block, const stream::GroupCommands::Done& on_done,
                     stream::GroupCommands::Failure on_error) {
  const auto on_page = [this, misfit, on_done](const Page& page) {
    size_.observe(page, unknown_count);
    at_end_ = page.at_end;
    after_ = page.entries.empty() ? page.after : page.entries.back().id();
    // The stream has been replaced.
    if (page.info.last < page.after) after_ = EntryId{};
    for (const Entry& entry : page.entries) {
      if (!reader_.fitted()) reader_.fits(entry);
    }
    if (!reader_.fitted() && !problem_) {
      problem_ = context_.name() + " waits, and acknowledges nothing, because no entry of stream " +
                 quote(context_.commands.key) + " fits its options. Entry " + misfit.id.text() +
                 ": " + misfit.reason;
      context_.log.write(Level::error, "nothing fits", [this] { return problem_.value_or(""); });
    }
    on_done();
  };
  stream::GroupCommands::scan(connection, context_.commands.key, after_.value_or(misfit.id),
                              problem_ ? block : std::chrono::milliseconds::zero(), size_.count(),
                              on_page, std::move(on_error));
}

}  // namespace fanhub
