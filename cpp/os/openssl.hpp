#pragma once

#include <openssl/err.h>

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

}  // namespace fanhub
