#include "client/c/boundary.h"

int64_t muster_abi_version() { return MUSTER_ABI_VERSION; }

int64_t muster_error_code(const muster_error* error) {
  return static_cast<int64_t>(error->code);
}

const char* muster_error_message(const muster_error* error) {
  return error->message.c_str();
}

int64_t muster_error_at_fault(const muster_error* error,
                              const int32_t** ranks) {
  *ranks = error->at_fault.data();
  return std::ssize(error->at_fault);
}

void muster_error_free(muster_error* error) { delete error; }
