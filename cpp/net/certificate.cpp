#include "net/certificate.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/error.hpp"
#include "os/openssl.hpp"

namespace fanhub {
namespace {

void require(int result, const std::string& what) {
  if (result == 1) return;
  throw Error(Fault::invalid_value, "tls: cannot use " + what + ": " + take_openssl_error());
}

}  // namespace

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

  // With no password at all, OpenSSL would ask for one at the terminal.
  SSL_CTX_set_default_passwd_cb_userdata(tls, password.data());
  require(SSL_CTX_use_certificate_chain_file(tls, chain_file.c_str()),
          "the certificate in " + chain_file);
  require(SSL_CTX_use_PrivateKey_file(tls, key_file.c_str(), SSL_FILETYPE_PEM),
          "the key in " + key_file +
              (password.empty() ? " without a password" : " with that password"));
  require(SSL_CTX_check_private_key(tls), "the key in " + key_file + " with that certificate");
  SSL_CTX_set_default_passwd_cb_userdata(tls, nullptr);
}

}  // namespace fanhub
