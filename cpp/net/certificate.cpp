#include "net/certificate.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/error.hpp"
#include "os/openssl.hpp"

namespace fanhub {

Certificate::Certificate(const std::string& chain_file, const std::string& key_file,
                         std::string password)
    : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  SSL_CTX* const tls = context();
  if (tls == nullptr) throw std::bad_alloc();
  ERR_clear_error();
  SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
  // After the handshake, reading then never has to write. Sockets last too long to gain from
  // resumed sessions.
  SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_num_tickets(tls, 0);
  SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS);

  const std::string hint = password.empty() ? "without a password" : "with that password";
  if (const auto problem = load_identity(tls, chain_file, key_file, std::move(password), hint)) {
    throw Error(Fault::invalid_value, "tls: " + *problem);
  }
}

}  // namespace fanhub
