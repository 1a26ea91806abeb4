#pragma once

#include <string>
#include <utility>
#include <vector>

#include "hub/encoded_batch.hpp"
#include "record/packed.hpp"

namespace fanhub {

/// Dispatched records from one sender, packed back to back.
struct LocalBatch {
  std::string sender;
  Bytes records;
  /// One for each record.
  std::vector<Context> contexts;

  void add(const Record& record, Context context) {
    pack(records, record);
    contexts.push_back(std::move(context));
  }
};

}  // namespace fanhub
