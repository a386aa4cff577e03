#ifndef MUSTER_CORE_DIAGNOSIS_MODEL_CALL_SIDES_H_
#define MUSTER_CORE_DIAGNOSIS_MODEL_CALL_SIDES_H_

#include <cstdint>
#include <map>
#include <vector>

#include "core/diagnosis/model/process_index.h"

namespace muster {

// The ranks that have made the same call at one sequence number.
struct CallSide {
  // The call of the first of them.
  const v1::PendingCall* call;
  // Their ranks in the generation, ascending.
  std::vector<int> ranks;
};

// Groups the ranks that are in a collective by its sequence number, and then by
// their call. A sequence number with more than one side is a mismatch. The side
// with the most ranks comes first.
std::map<int64_t, std::vector<CallSide>> FindCallSides(
    const ProcessIndex::ActiveGeneration& live);

// Whether the rank has not reached this collective, and is not in an earlier
// one either. A rank that is in an earlier collective is on its way.
bool IsAbsent(const v1::RankStatus& rank, int64_t sequence_number);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_MODEL_CALL_SIDES_H_
