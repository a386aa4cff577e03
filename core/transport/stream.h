#ifndef MUSTER_CORE_TRANSPORT_STREAM_H_
#define MUSTER_CORE_TRANSPORT_STREAM_H_

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/io/descriptor_quota.h"
#include "core/io/fd.h"
#include "core/io/tls_context.h"

struct ssl_st;

namespace muster {

// A connection between two workers, as a stream of bytes that never blocks. All
// their traffic passes through these two calls.
class Stream {
 public:
  enum class Side { kCaller, kCallee };

  // `socket` may be still connecting. With `tls`, both sides must show a
  // certificate, and the process must ignore SIGPIPE.
  explicit Stream(Fd socket, TlsContext* tls = nullptr,
                  Side side = Side::kCaller);

  // Counts the socket against the job's descriptors, for as long as it is open.
  absl::Status ChargeTo(const std::string& job);

  // Both return how many bytes they moved, 0 if they would have had to wait.
  // The end of the stream is an error. What Write() has not taken must be the
  // start of the next.
  absl::StatusOr<size_t> Read(absl::Span<const iovec> into);
  absl::StatusOr<size_t> Write(absl::Span<const iovec> from);

  // Lets the other side read to the end, while this one still reads.
  void FinishWriting();

  // For polling.
  int fd() const { return socket_.get(); }
  // What to poll for before reading or writing again. Until TLS has shaken
  // hands, either can need the other.
  uint32_t Events(bool to_read, bool to_write) const;
  // Whether Read() has bytes that polling does not show.
  bool has_buffered() const;

 private:
  struct Free {
    void operator()(ssl_st* session) const;
  };

  // Returns whether the handshake is done.
  absl::StatusOr<bool> ShakeHands();
  absl::StatusOr<size_t> Decrypt(absl::Span<const iovec> into);
  absl::StatusOr<size_t> Encrypt(absl::Span<const iovec> from);
  // Of a call to OpenSSL that has moved nothing: 0, or an error.
  absl::StatusOr<size_t> Hindrance() const;

  DescriptorShare share_;
  Fd socket_;
  std::unique_ptr<ssl_st, Free> session_;
  // The end of the handshake or of reading. OpenSSL tells it only once.
  absl::Status failure_;
  // After it, another write would spoil what is still to be read.
  absl::Status write_failure_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_STREAM_H_
