#pragma once

#include <memory>

namespace fanhub {

/// A value for several jobs to share. `answer` gets it when the last of them has let go.
template <class Value, class Callback>
std::shared_ptr<Value> when_all(const Callback& answer) {
  const auto value = std::make_shared<Value>();
  return {value.get(), [value, answer](Value* /*same*/) { answer(*value); }};
}

}  // namespace fanhub
