#pragma once

#include <chrono>

namespace fanhub {

using Clock = std::chrono::steady_clock;

}  // namespace fanhub
