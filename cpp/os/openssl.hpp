#pragma once

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <optional>
#include <string>
#include <system_error>

namespace fanhub {

/// Why this thread's last call to OpenSSL failed. It empties OpenSSL's queue of errors.
inline std::string take_openssl_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_GET_LIB(code) == ERR_LIB_SYS)
    return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason == nullptr ? "it is not valid" : reason;
}

/// Gives the context its certificate chain and key, from PEM files. If that fails, returns what
/// could not be used and why. `key_hint` follows the key file's name there.
inline std::optional<std::string> load_identity(SSL_CTX* context, const std::string& chain_file,
                                                const std::string& key_file, std::string password,
                                                const std::string& key_hint) {
  // With a password, even an empty one, OpenSSL does not ask for it at the terminal.
  SSL_CTX_set_default_passwd_cb_userdata(context, password.data());
  std::optional<std::string> unusable;
  if (SSL_CTX_use_certificate_chain_file(context, chain_file.c_str()) != 1) {
    unusable = "the certificate in " + chain_file;
  } else if (SSL_CTX_use_PrivateKey_file(context, key_file.c_str(), SSL_FILETYPE_PEM) != 1) {
    unusable = "the key in " + key_file + ' ' + key_hint;
  } else if (SSL_CTX_check_private_key(context) != 1) {
    unusable = "the key in " + key_file + " with that certificate";
  }
  SSL_CTX_set_default_passwd_cb_userdata(context, nullptr);
  if (unusable) return "cannot use " + *unusable + ": " + take_openssl_error();
  return std::nullopt;
}

}  // namespace fanhub
