#ifndef MUSTER_CORE_DIAGNOSIS_WORDING_H_
#define MUSTER_CORE_DIAGNOSIS_WORDING_H_

#include <string>

#include "muster/v1/ledger.pb.h"

namespace muster {

// Returns a line such as "ABSENT: <summary>; at fault: rank 2", followed by the
// lines of evidence.
std::string DescribeVerdict(const v1::WhyResponse& verdict);
// Such as "rank 2 of group \"train\" costs the others 20ms per work, 49% of
// their time".
std::string DescribeStraggler(const v1::Straggler& straggler);

}  // namespace muster

#endif  // MUSTER_CORE_DIAGNOSIS_WORDING_H_
