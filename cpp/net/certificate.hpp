#pragma once

#include <memory>
#include <string>

struct ssl_ctx_st;

namespace fanhub {

/// A server's certificate chain and key, ready for TLS 1.2 and later.
class Certificate {
 public:
  /// The files are PEM, and may be the same one. Throws if they cannot be used.
  Certificate(const std::string& chain_file, const std::string& key_file, std::string password);

  [[nodiscard]] ssl_ctx_st* context() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace fanhub
