#include "net/tls_session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

namespace fanhub {
namespace {

/// Appends to the string that is its data.
const BIO_METHOD* appender() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* const made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "fanhub");
    BIO_meth_set_write(made, [](BIO* bio, const char* bytes, int size) {
      static_cast<std::string*>(BIO_get_data(bio))->append(bytes, static_cast<std::size_t>(size));
      return size;
    });
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
      return command == BIO_CTRL_FLUSH ? 1 : 0;
    });
    return made;
  }();
  return method;
}

}  // namespace

TlsSession::TlsSession(const Certificate& certificate, int descriptor)
    : ssl_(SSL_new(certificate.context()), SSL_free) {
  BIO* const out = ssl_ && SSL_set_rfd(ssl_.get(), descriptor) == 1 ? BIO_new(appender()) : nullptr;
  if (out == nullptr) throw std::bad_alloc();
  BIO_set_data(out, &output);
  BIO_set_init(out, 1);
  SSL_set0_wbio(ssl_.get(), out);
  SSL_set_accept_state(ssl_.get());
}

TlsSession::~TlsSession() = default;

TlsSession::Status TlsSession::read(std::span<char> into, std::size_t& size) {
  // SSL_get_error would blame this connection for what another has left in the thread's queue.
  ERR_clear_error();
  if (SSL_read_ex(ssl_.get(), into.data(), into.size(), &size) == 1) return Status::done;
  return SSL_get_error(ssl_.get(), 0) == SSL_ERROR_WANT_READ ? Status::wants_input : Status::ended;
}

bool TlsSession::write(std::string_view bytes) {
  std::size_t written = 0;
  return SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &written) == 1;
}

void TlsSession::send_close_notify() {
  if (!shaking_hands() && (SSL_get_shutdown(ssl_.get()) & SSL_SENT_SHUTDOWN) == 0) {
    SSL_shutdown(ssl_.get());
  }
}

bool TlsSession::shaking_hands() const { return SSL_is_init_finished(ssl_.get()) == 0; }

}  // namespace fanhub
