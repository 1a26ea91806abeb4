#pragma once

#include <array>
#include <string>

/// The calls that differ between Linux and macOS. No other file tests which system it is on.
namespace fanhub {

// What these three open does not block, and is not inherited by programs that this process starts.

/// Returns -1 and sets errno if it fails.
int open_stream_socket(int family);
/// The same.
int accept_socket(int listener);
/// The reading end, and then the writing end. Throws if it fails.
std::array<int, 2> open_pipe();

// These two do nothing to a Unix socket, which needs neither.

void disable_nagle(int socket);
/// Limits the bytes that the kernel holds for a socket before it has sent them.
void limit_unsent(int socket, int bytes);

void name_this_thread(const char* name);

/// Names the processes whose pids mean here what they mean to themselves: the machine's boot id and
/// the pid namespace, each followed by a slash. It is empty if the system does not tell.
std::string pid_space();
/// Whether the process has ended, even if its parent has not waited for it.
bool has_exited(int pid);

}  // namespace fanhub
