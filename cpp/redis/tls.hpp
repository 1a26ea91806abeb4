#pragma once

#include <memory>
#include <optional>
#include <string>

#include "redis/address.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace fanhub::redis {

using TlsContext = std::shared_ptr<ssl_ctx_st>;

/// Throws if a file cannot be used.
TlsContext make_tls_context(const Tls& tls);

/// A client's session that will ask for the node by name. The caller owns it.
ssl_st* make_tls_session(const TlsContext& context, const Address& address, const Node& node);

/// Why the certificate that the node has shown is not to be trusted, if it has shown one and is
/// not.
std::optional<std::string> certificate_problem(ssl_st* session, const Address& address,
                                               const Node& node);

}  // namespace fanhub::redis
