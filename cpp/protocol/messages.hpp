#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "hub/format.hpp"
#include "record/record.hpp"

namespace fanhub {

// The JSON that clients get. The first three are Formats.

/// The record alone, as on `/ws/data`.
void write_bare(Bytes& out, const Record& record);
/// An `event` of `/ws`.
std::size_t write_event(Bytes& out, const Record& record, RecordPosition position);
/// A whole server-sent event.
std::size_t write_server_sent(Bytes& out, const Record& record, RecordPosition position);

std::string json_of(std::initializer_list<Field> fields);

}  // namespace fanhub
