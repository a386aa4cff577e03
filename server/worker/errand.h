#ifndef MUSTER_SERVER_WORKER_ERRAND_H_
#define MUSTER_SERVER_WORKER_ERRAND_H_

#include "muster/v1/workers.pb.h"

namespace muster {

class Reception;

// Takes the worker's part in a Dispatch.Call: it joins as a guest, makes the
// call, and leaves. Blocks until then, at most a little longer than the
// errand's timeout.
v1::ErrandResult RunErrand(Reception& reception, const v1::Errand& errand);

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_ERRAND_H_
