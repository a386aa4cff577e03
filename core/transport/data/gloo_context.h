#ifndef MUSTER_CORE_TRANSPORT_DATA_GLOO_CONTEXT_H_
#define MUSTER_CORE_TRANSPORT_DATA_GLOO_CONTEXT_H_

#include <memory>

#include "core/transport/data/tcp/tcp_transport.h"

namespace gloo {
class Context;
}  // namespace gloo

namespace muster {

// A context in which Gloo's option-style algorithms run over `links`, which
// must outlive it. They throw when the links fail or are aborted.
//
// Gloo's own TCP transport would not do: it ends the process over a peer's
// mistake, and a blocked call cannot be aborted.
std::shared_ptr<gloo::Context> MakeGlooContext(int rank, int size,
                                               TcpTransport& links);

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_DATA_GLOO_CONTEXT_H_
