#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace fanhub {

enum class Sharing : std::uint8_t { none = MAP_PRIVATE, with_children = MAP_SHARED };

/// Zeroed memory from the kernel, which is not resident until it is used.
inline std::shared_ptr<void> map_memory(std::size_t size, Sharing sharing) {
  const int flags = static_cast<int>(sharing) | MAP_ANONYMOUS;
  void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {memory, [size](void* mapped) { ::munmap(mapped, size); }};
}

}  // namespace fanhub
