#ifndef MUSTER_CORE_WORK_FAULT_H_
#define MUSTER_CORE_WORK_FAULT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "muster/v1/common.pb.h"

namespace muster {

// The most lines of evidence that a worker adds to a fault.
inline constexpr int kMaxEvidence = 8;

// `at_fault` may be in any order and hold duplicates.
v1::Fault MakeFault(v1::Fault::Kind kind, std::vector<int> at_fault,
                    absl::string_view cause);

// Of sides that disagree, the ranks of all but the largest; in a tie for that,
// of all.
std::vector<int> Minority(const std::vector<std::vector<int>>& sides);

// "<ranks>  <what>", for ascending ranks.
std::string EvidenceLine(const std::vector<int>& ranks, absl::string_view what);
// Adds such a line, or counts it if there are too many.
void AddEvidence(v1::Fault& fault, std::vector<int> ranks,
                 absl::string_view what);

// What errors call a v1::Member: its rank in the top group.
template <typename Member>
int TopRank(const Member& member) {
  return member.has_top_rank() ? member.top_rank() : member.rank();
}

// "on node-b, pid 4411".
std::string DescribeProcess(const v1::Process& process);

// "at fault: ranks 1, 2". A few are all spelled out, so that each can be
// searched for.
std::string DescribeBlame(const v1::Fault& fault);

// "<cause>; at fault: rank 2", and the evidence below.
std::string DescribeFault(const v1::Fault& fault);

// The error "<subject> failed: <fault>", which carries the fault.
absl::Status FaultError(absl::string_view subject, const v1::Fault& fault);

// The error of a work in a generation that `fault` has ended.
absl::Status WorkError(absl::string_view op_type, int64_t sequence_number,
                       absl::string_view group, int64_t generation,
                       v1::Fault fault);

std::optional<v1::Fault> FaultOf(const absl::Status& error);

v1::Refusal ToRefusal(const absl::Status& error);
absl::Status FromRefusal(const v1::Refusal& refusal);

}  // namespace muster

#endif  // MUSTER_CORE_WORK_FAULT_H_
