#include "redis/tls.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <boost/asio/ip/address.hpp>
#include <new>
#include <vector>

#include "base/error.hpp"
#include "os/openssl.hpp"

namespace fanhub::redis {
namespace {

void require(int result, const std::string& what) {
  if (result != 1)
    throw Error(Fault::connection, "cannot use " + what + ": " + take_openssl_error());
}

int trust_text(SSL_CTX* context, const std::string& text) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  int result = 0;
  while (X509* const authority = PEM_read_bio_X509(input.get(), nullptr, nullptr, nullptr)) {
    result = X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority);
    X509_free(authority);
  }
  return result;
}

void trust(SSL_CTX* context, const Tls& tls) {
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // An intermediate authority's certificate is enough, as providers often publish only that.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  if (!tls.ca_file.empty()) {
    require(SSL_CTX_load_verify_locations(context, tls.ca_file.c_str(), nullptr),
            "the CA file " + tls.ca_file);
  }
  if (!tls.ca_folder.empty()) {
    require(SSL_CTX_load_verify_locations(context, nullptr, tls.ca_folder.c_str()),
            "the CA folder " + tls.ca_folder);
  }
  if (!tls.ca_text.empty()) require(trust_text(context, tls.ca_text), "ssl_ca_data");
}

void identify(SSL_CTX* context, const Tls& tls) {
  const std::string& key_file = tls.key_file.empty() ? tls.certificate_file : tls.key_file;
  if (const auto problem = load_identity(context, tls.certificate_file, key_file, tls.key_password,
                                         "(see ssl_keyfile and ssl_password)")) {
    throw Error(Fault::connection, *problem);
  }
}

bool is_ip(const std::string& host) {
  boost::system::error_code is_name;
  boost::asio::ip::make_address(host, is_name);
  return !is_name;
}

/// Clusters and Sentinels often name nodes by IP, while all have a certificate for the URL's host.
/// Whoever has that certificate could send us anywhere in any case.
std::vector<std::string> names_of(const Address& address, const Node& node) {
  if (address.tls && !address.tls->server_name.empty()) return {address.tls->server_name};
  std::vector names{node.host};
  if (std::ranges::find(address.nodes, node) == address.nodes.end()) {
    for (const Node& given : address.nodes) names.push_back(given.host);
  }
  return names;
}

}  // namespace

TlsContext make_tls_context(const Tls& tls) {
  ERR_clear_error();
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  require(context ? 1 : 0, "OpenSSL");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  if (tls.check_chain) trust(context.get(), tls);
  if (!tls.certificate_file.empty()) identify(context.get(), tls);
  ERR_clear_error();
  return context;
}

ssl_st* make_tls_session(const TlsContext& context, const Address& address, const Node& node) {
  std::vector<std::string> names = names_of(address, node);
  SSL* const session = SSL_new(context.get());
  if (session == nullptr) throw std::bad_alloc();
  if (const auto name = std::ranges::find_if_not(names, is_ip); name != names.end()) {
    SSL_set_tlsext_host_name(session, name->data());
  }
  return session;
}

std::optional<std::string> certificate_problem(ssl_st* session, const Address& address,
                                               const Node& node) {
  if (!address.tls || !address.tls->check_chain) return std::nullopt;
  if (const long result = SSL_get_verify_result(session); result != X509_V_OK) {
    return "its certificate is not trusted (" + std::string(X509_verify_cert_error_string(result)) +
           "); ssl_ca_certs names a private authority's file";
  }
  if (!address.tls->check_name || SSL_is_init_finished(session) == 0) return std::nullopt;
  const std::unique_ptr<X509, decltype(&X509_free)> shown(SSL_get_peer_certificate(session),
                                                          X509_free);
  const auto matches = [&shown](const std::string& name) {
    return 1 == (is_ip(name) ? X509_check_ip_asc(shown.get(), name.c_str(), 0)
                             : X509_check_host(shown.get(), name.data(), name.size(),
                                               X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr));
  };
  const std::vector<std::string> names = names_of(address, node);
  if (shown && std::ranges::any_of(names, matches)) return std::nullopt;
  return "its certificate is not for the host " + names.front();
}

}  // namespace fanhub::redis
