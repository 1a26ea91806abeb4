#pragma once

#include <string>
#include <string_view>

#include "record/layout.hpp"
#include "record/record.hpp"
#include "record/tree_builder.hpp"

namespace fanhub {

// Why an entry is rejected: what it holds, and which option would read it.

std::string describe_bad_payload(std::string_view body, const ParseProblem& problem,
                                 const Layout& layout);
/// `path` is the topic field that the record lacks.
std::string describe_missing_topic(const Record& record, std::string_view path,
                                   const Layout& layout);

}  // namespace fanhub
