#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "hub/settings.hpp"

namespace fanhub::web {

/// What a request for `/ws/data/{topic}?since=&latest=&snapshot=` asks for, or nothing if the
/// target is some other one. Throws if the hub cannot serve it.
std::optional<Subscription> parse_data_target(std::string_view target, const HubSettings& hub);

}  // namespace fanhub::web
