#pragma once

#include "web/server.hpp"
#include "web/wire.hpp"

namespace fanhub::web {

/// Reads one HTTP request, and answers it or passes the connection on to be sent records.
void start_exchange(Wire wire, Server& server);

}  // namespace fanhub::web
