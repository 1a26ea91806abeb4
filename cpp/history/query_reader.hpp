#pragma once

#include <functional>

#include "history/history_session.hpp"

namespace fanhub {

using OnRecord = std::function<void(const Record& record)>;

/// Gives the records of the session's query, oldest first: the archive's, and then those that
/// follow in Redis. It warns of what may be missing. Returns where it ended, if it has no limit.
Position read_query(HistorySession& session, const OnRecord& on_record);
/// Gives all of the query's records, in an order that has the newest of each stream first.
void read_newest_first(HistorySession& session, const OnRecord& on_record);

}  // namespace fanhub
