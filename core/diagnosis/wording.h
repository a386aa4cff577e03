#ifndef MUSTER_CORE_DIAGNOSIS_WORDING_H_
#define MUSTER_CORE_DIAGNOSIS_WORDING_H_

#include <string>

#include "muster/v1/ledger.pb.h"

namespace muster {

// "ABSENT: <summary>; at fault: rank 2", and the evidence below.
std::string DescribeVerdict(const v1::WhyResponse& verdict);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_WORDING_H_
