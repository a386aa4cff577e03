#ifndef MUSTER_CORE_TRANSPORT_DATA_GLOO_CONTEXT_H_
#define MUSTER_CORE_TRANSPORT_DATA_GLOO_CONTEXT_H_

#include <memory>

#include "core/transport/data/data_transport.h"

namespace gloo {
class Context;
}  // namespace gloo

namespace muster {

// Returns a context in which Gloo's option-style algorithms run over
// `data_transport`, which must outlive the context. The algorithms throw an
// exception if the transport fails or is aborted.
//
// Muster does not use Gloo's own TCP transport, because that ends the process
// when a peer makes a mistake, and its blocking calls cannot be aborted.
std::shared_ptr<gloo::Context> MakeGlooContext(int rank, int size,
                                               DataTransport& data_transport);

}  // namespace muster

#endif  // MUSTER_CORE_TRANSPORT_DATA_GLOO_CONTEXT_H_
