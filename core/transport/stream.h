#ifndef MUSTER_CORE_TRANSPORT_STREAM_H_
#define MUSTER_CORE_TRANSPORT_STREAM_H_

#include <sys/uio.h>

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/base/fd.h"

namespace muster {

// A connection between two workers, as a stream of bytes that never blocks and
// raises no signal. All their traffic passes through these two calls.
class Stream {
 public:
  // `socket` may be still connecting.
  explicit Stream(Fd socket);

  // Both return how many bytes they moved, 0 if they would have had to wait.
  // The end of the stream is an error.
  absl::StatusOr<size_t> Read(absl::Span<const iovec> into);
  absl::StatusOr<size_t> Write(absl::Span<const iovec> from);

  // Lets the other side read to the end, while this one still reads.
  void FinishWriting();

  // For polling.
  int fd() const { return socket_.get(); }

 private:
  Fd socket_;
};

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_STREAM_H_
