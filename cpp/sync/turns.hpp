#pragma once

#include <functional>

#include "os/asio.hpp"

namespace fanhub {

/// Queues work that a client has asked for, such as a reply, a step of a snapshot or the writing of
/// a backlog. Jobs run in order, a few milliseconds' worth at a time, and the event loop does all
/// of its other work in between. So however much is queued, live records keep flowing.
/// Only for the executor's own thread.
void in_turn(const Executor& executor, std::function<void()> job);

}  // namespace fanhub
