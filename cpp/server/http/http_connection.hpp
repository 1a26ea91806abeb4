#pragma once

#include "net/client_socket.hpp"
#include "server/server.hpp"

namespace fanhub {

/// Reads one HTTP request, and answers it or passes the connection on to be sent records.
void start_http_connection(ClientSocket socket, Server& server,
                           std::shared_ptr<RelayedRequest> relayed);

}  // namespace fanhub
