#ifndef MUSTER_CORE_KERNELS_LOCAL_SIMD_FOLD_H_
#define MUSTER_CORE_KERNELS_LOCAL_SIMD_FOLD_H_

#include <cstdint>

#include "core/kernels/local/fold.h"

namespace muster {

// Implements Fold::Run() for the dtypes up to kFloat64 in the DType enum. It
// treats kPremulSum as a plain sum.
void SimdFold(const Fold& fold, int64_t first, int64_t count);

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_LOCAL_SIMD_FOLD_H_
