#include "core/work/fault.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"

namespace muster {
namespace {

constexpr char kFaultType[] = "type.googleapis.com/muster.v1.Fault";

absl::StatusCode CodeOf(v1::Fault::Kind kind) {
  switch (kind) {
    case v1::Fault::KIND_MISMATCH:
      return absl::StatusCode::kFailedPrecondition;
    case v1::Fault::KIND_TIMEOUT:
      return absl::StatusCode::kDeadlineExceeded;
    case v1::Fault::KIND_BAD_NUMBERS:
      return absl::StatusCode::kDataLoss;
    case v1::Fault::KIND_BROKEN:
      return absl::StatusCode::kInternal;
    default:
      return absl::StatusCode::kAborted;
  }
}

absl::Status WithFault(absl::Status error, const v1::Fault& fault) {
  error.SetPayload(kFaultType, absl::Cord(fault.SerializeAsString()));
  return error;
}

}  // namespace

v1::Fault MakeFault(v1::Fault::Kind kind, std::vector<int> at_fault,
                    absl::string_view cause) {
  std::sort(at_fault.begin(), at_fault.end());
  v1::Fault fault;
  fault.set_kind(kind);
  fault.mutable_at_fault()->Add(at_fault.begin(),
                                std::unique(at_fault.begin(), at_fault.end()));
  fault.set_cause(Printable(cause, 2048));
  return fault;
}

std::vector<int> Minority(const std::vector<std::vector<int>>& sides) {
  size_t largest = 0;
  for (const std::vector<int>& side : sides)
    largest = std::max(largest, side.size());
  const bool tie =
      std::count_if(sides.begin(), sides.end(), [&](const auto& side) {
        return side.size() == largest;
      }) > 1;
  std::vector<int> ranks;
  for (const std::vector<int>& side : sides) {
    if (tie || side.size() < largest)
      ranks.insert(ranks.end(), side.begin(), side.end());
  }
  return ranks;
}

std::string EvidenceLine(const std::vector<int>& ranks,
                         absl::string_view what) {
  return absl::StrFormat("%-12s  %s", FormatRanks(ranks),
                         Printable(what, 2048));
}

void AddEvidence(v1::Fault& fault, std::vector<int> ranks,
                 absl::string_view what) {
  std::sort(ranks.begin(), ranks.end());
  if (fault.evidence_size() < kMaxEvidence) {
    fault.add_evidence(EvidenceLine(ranks, what));
  } else {
    *fault.mutable_evidence(kMaxEvidence - 1) = "and more";
  }
}

std::string DescribeProcess(const v1::Process& process) {
  return absl::StrCat(
      "on ",
      process.host().empty() ? "an unknown host" : Printable(process.host()),
      process.pid() == 0 ? "" : absl::StrCat(", pid ", process.pid()));
}

std::string DescribeBlame(const v1::Fault& fault) {
  const bool few = fault.at_fault_size() > 1 && fault.at_fault_size() <= 8;
  return "at fault: " + (few ? "ranks " + absl::StrJoin(fault.at_fault(), ", ")
                             : FormatRanks(fault.at_fault()));
}

std::string DescribeFault(const v1::Fault& fault) {
  std::string text = fault.cause();
  if (!fault.at_fault().empty())
    absl::StrAppend(&text, "; ", DescribeBlame(fault));
  for (const std::string& line : fault.evidence())
    absl::StrAppend(&text, "\n  ", line);
  return text;
}

absl::Status FaultError(absl::string_view subject, const v1::Fault& fault) {
  return WithFault(
      absl::Status(CodeOf(fault.kind()),
                   absl::StrCat(subject, " failed: ", DescribeFault(fault))),
      fault);
}

absl::Status WorkError(absl::string_view op_type, int64_t sequence_number,
                       absl::string_view group, int64_t generation,
                       v1::Fault fault) {
  if (fault.has_sequence_number() &&
      fault.sequence_number() != sequence_number) {
    fault.set_cause(absl::StrCat("the generation ended at #",
                                 fault.sequence_number(), ": ", fault.cause()));
  }
  return FaultError(
      absl::StrCat(op_type, " #", sequence_number, " in group ", Quoted(group),
                   " (generation ", generation, ")"),
      fault);
}

std::optional<v1::Fault> FaultOf(const absl::Status& error) {
  const auto payload = error.GetPayload(kFaultType);
  v1::Fault fault;
  if (!payload.has_value() || !fault.ParseFromString(std::string(*payload)))
    return std::nullopt;
  return fault;
}

v1::Refusal ToRefusal(const absl::Status& error) {
  v1::Refusal refusal;
  refusal.set_code(error.raw_code());
  refusal.set_message(std::string(error.message()));
  if (const std::optional<v1::Fault> fault = FaultOf(error))
    *refusal.mutable_fault() = *fault;
  return refusal;
}

absl::Status FromRefusal(const v1::Refusal& refusal) {
  const absl::Status error(refusal.code() == 0
                               ? absl::StatusCode::kUnknown
                               : static_cast<absl::StatusCode>(refusal.code()),
                           refusal.message());
  return refusal.has_fault() ? WithFault(error, refusal.fault()) : error;
}

}  // namespace muster
