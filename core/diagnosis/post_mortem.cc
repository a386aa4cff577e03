#include "core/diagnosis/post_mortem.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/diagnosis/evidence.h"

namespace muster {
namespace {

using Why = v1::WhyResponse;

Why::Verdict VerdictOf(const v1::Fault& fault) {
  switch (fault.kind()) {
    case v1::Fault::KIND_MISMATCH:
      return Why::MISMATCH;
    case v1::Fault::KIND_TIMEOUT:
    case v1::Fault::KIND_LEFT:
      return fault.deadlock() ? Why::DEADLOCK : Why::ABSENT;
    case v1::Fault::KIND_DEAD:
      return Why::DEAD;
    case v1::Fault::KIND_ABORTED:
      return Why::ABORTED;
    case v1::Fault::KIND_BAD_NUMBERS:
      return Why::BAD_NUMBERS;
    default:
      return Why::BROKEN;
  }
}

}  // namespace

Why PostMortem(const Failure& failure, const JobSnapshot& snapshot) {
  const v1::Fault& fault = *failure.fault;
  const v1::Group& group = failure.view->group;
  Why verdict;
  verdict.set_verdict(VerdictOf(fault));
  verdict.set_final(true);
  verdict.set_certain(failure.view->watched());
  verdict.set_summary(absl::StrCat(
      failure.at_join ? "joining group " : "group ", Quoted(group.name()),
      failure.at_join
          ? ""
          : absl::StrCat(" (generation ", group.generation().number(), ")"),
      " failed",
      fault.has_sequence_number()
          ? absl::StrCat(" at #", fault.sequence_number())
          : "",
      group.generation().has_fault_time() || failure.at_join
          ? absl::StrCat(
                ", ",
                absl::FormatDuration(std::max(
                    absl::Seconds(1),
                    absl::Ceil(snapshot.now - failure.time, absl::Seconds(1)))),
                " ago")
          : "",
      ": ", fault.cause()));
  ProcessIndex index(snapshot, failure.view->top());
  AddSuspects(index.ProcessesOf(failure.view->top(), fault.at_fault()), index,
              snapshot, fault.kind() == v1::Fault::KIND_DEAD ? "dead" : "",
              verdict);
  // The evidence of a timeout or a mismatch already describes the suspects, so
  // they are not described again.
  auto suspects = std::move(*verdict.mutable_evidence());
  verdict.clear_evidence();
  if ((fault.kind() == v1::Fault::KIND_TIMEOUT ||
       fault.kind() == v1::Fault::KIND_MISMATCH || failure.view->watched()) &&
      !fault.evidence().empty())
    suspects.Clear();
  for (const std::string& line : fault.evidence()) {
    if (std::none_of(suspects.begin(), suspects.end(),
                     [&](const std::string& fuller) {
                       return absl::StartsWith(fuller, line);
                     }))
      verdict.add_evidence(line);
  }
  verdict.mutable_evidence()->MergeFrom(suspects);
  return verdict;
}

}  // namespace muster
