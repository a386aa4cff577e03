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

// Chooses the ranks to blame in a disagreement. Each side lists ranks that
// agree with each other. Returns the ranks of all sides except the largest, or
// all ranks if several sides tie for largest.
std::vector<int> Minority(const std::vector<std::vector<int>>& sides);

// Formats a line of evidence as "<ranks>  <what>". `ranks` must be ascending.
std::string EvidenceLine(const std::vector<int>& ranks, absl::string_view what);
// Adds a line of evidence to `fault`. If it already has kMaxEvidence lines,
// replaces the last one with "and more".
void AddEvidence(v1::Fault& fault, std::vector<int> ranks,
                 absl::string_view what);

// The rank of a v1::Member in the top group, which errors use.
template <typename Member>
int TopRank(const Member& member) {
  return member.has_top_rank() ? member.top_rank() : member.rank();
}

// "on node-b, pid 4411".
std::string DescribeProcess(const v1::Process& process);

// Returns text such as "at fault: ranks 1, 2". A short list names every rank
// instead of using ranges, so that users can search logs for a rank.
std::string DescribeBlame(const v1::Fault& fault);

// "<cause>; at fault: rank 2", and the evidence below.
std::string DescribeFault(const v1::Fault& fault);

// The error "<subject> failed: <fault>", which carries the fault.
absl::Status FaultError(absl::string_view subject, const v1::Fault& fault);

// The error for a work whose generation was ended by `fault`.
absl::Status WorkError(absl::string_view op_type, int64_t sequence_number,
                       absl::string_view group, int64_t generation,
                       v1::Fault fault);

std::optional<v1::Fault> FaultOf(const absl::Status& error);

v1::Refusal ToRefusal(const absl::Status& error);
absl::Status FromRefusal(const v1::Refusal& refusal);

}  // namespace muster

#endif  // MUSTER_CORE_WORK_FAULT_H_
