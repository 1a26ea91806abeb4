#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/bytes.hpp"
#include "hub/format.hpp"
#include "hub/subscription_options.hpp"
#include "record/record.hpp"

namespace fanhub {

// The JSON that clients get. The first three are Formats.

/// The record alone, as on `/ws/data`.
void write_bare(Bytes& out, const Record& record);
/// An `event` of `/ws`. With `Timed` it has the record's time.
template <bool Timed>
std::size_t write_event(Bytes& out, const Record& record, RecordPosition position);
/// A whole server-sent event.
template <bool Timed>
std::size_t write_server_sent(Bytes& out, const Record& record, RecordPosition position);

/// A route's events, without and with their time.
struct EventFormats {
  Format plain;
  Format timed;

  [[nodiscard]] Format of(const SubscriptionOptions& options) const {
    return options.time ? timed : plain;
  }
};

inline const EventFormats server_sent_events{.plain = write_server_sent<false>,
                                             .timed = write_server_sent<true>};

std::string json_of(std::initializer_list<Field> fields);

}  // namespace fanhub
