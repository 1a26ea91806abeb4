#pragma once

/// Notes SIGTERM for a thread that polls. Unlike a Python handler, this can be set from any thread,
/// and works while the main thread is busy in native code.
namespace fanhub::sigterm {

/// Whether no other handler is set.
bool is_free();
/// From now on the signal is noted, and passed on to the handler that this replaces, if any. Ten
/// seconds later it ends the process, unless `limit` is called.
void start_catching();
/// From now on the signal ends the process at once, as it does in a forked child.
void stop_catching();
/// Has the effect of a signal that was caught.
void note();
bool received();
/// After the signal: the process has this long to live, or with 0 as long as it needs.
void limit(int seconds);
/// Ends the process as the signal's default action does.
[[noreturn]] void die();

}  // namespace fanhub::sigterm
