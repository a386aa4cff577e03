#ifndef MUSTER_CLIENT_TORCH_DDP_BUCKETS_H_
#define MUSTER_CLIENT_TORCH_DDP_BUCKETS_H_

#include <ATen/core/Tensor.h>

namespace muster::adapter {

// Moves the storage of a CPU tensor, and so all its views, into memory that the
// worker can map. It stays where it is if torch does not own that memory, if a
// pending call uses it, or if there is no shared memory available.
void MoveToSharedMemory(const at::Tensor& tensor);

// Calls MoveToSharedMemory() if DDP's reducer is averaging `tensor` as a
// bucket.
//
// DDP can ask a backend to allocate its buckets, but only if an environment
// variable says so, and that variable would change NCCL's groups as well.
void ShareIfDdpBucket(const at::Tensor& tensor);

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_DDP_BUCKETS_H_
