#ifndef MUSTER_CORE_KERNELS_LOCAL_INTEGER_AVERAGE_H_
#define MUSTER_CORE_KERNELS_LOCAL_INTEGER_AVERAGE_H_

#include <cstdint>

#include "core/kernels/local/fold.h"

namespace muster {

// Whether `fold` averages integers, or is a partial sum of such an average that
// SimdFold cannot do.
bool IsIntegerAverage(const Fold& fold);

// Implements Fold::Run() when IsIntegerAverage() is true. It sums in a type
// that is wide enough not to overflow.
void AverageIntegers(const Fold& fold, int64_t first, int64_t count);

}  // namespace muster

#endif  // MUSTER_CORE_KERNELS_LOCAL_INTEGER_AVERAGE_H_
