#include "server/worker/failures/departures.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/work/fault.h"

namespace muster {
namespace {

// If a rank leaves more than this long after a failure, the failure is not
// taken to be the reason.
constexpr absl::Duration kBlameWindow = absl::Seconds(10);
constexpr size_t kMaxFailures = 64;

bool Contains(const std::vector<std::string>& sorted, const std::string& item) {
  return std::binary_search(sorted.begin(), sorted.end(), item);
}

}  // namespace

void RecentFailures::Note(const v1::Group& group, const v1::Fault& fault,
                          absl::Time now) {
  while (!failures_.empty() && (failures_.size() >= kMaxFailures ||
                                failures_.front().time < now - kBlameWindow))
    failures_.pop_front();
  Failure& failure = failures_.emplace_back(
      Failure{now, absl::StrCat("group ", Quoted(group.name()),
                                " failed: ", fault.cause())});
  for (const v1::Member& member : group.generation().members()) {
    const bool blamed = std::binary_search(
        fault.at_fault().begin(), fault.at_fault().end(), TopRank(member));
    (blamed ? failure.culprits : failure.victims)
        .push_back(DescribeProcess(member.process()));
  }
  std::sort(failure.victims.begin(), failure.victims.end());
  std::sort(failure.culprits.begin(), failure.culprits.end());
}

v1::Fault RecentFailures::PassOnBlame(const v1::Generation& generation,
                                      int rank, v1::Fault departure,
                                      absl::Time last_active,
                                      absl::Time now) const {
  const std::string process =
      DescribeProcess(generation.members(rank).process());
  for (auto failure = failures_.rbegin();
       failure != failures_.rend() &&
       failure->time >= std::max(last_active, now - kBlameWindow);
       ++failure) {
    if (Contains(failure->culprits, process)) break;
    if (!Contains(failure->victims, process)) continue;
    departure.set_cause(
        Printable(absl::StrCat("rank ", departure.at_fault(0), " exited after ",
                               failure->description),
                  2048));
    google::protobuf::RepeatedField<int> culprits;
    for (const v1::Member& member : generation.members()) {
      if (Contains(failure->culprits, DescribeProcess(member.process())))
        culprits.Add(TopRank(member));
    }
    std::sort(culprits.begin(), culprits.end());
    if (!culprits.empty()) *departure.mutable_at_fault() = std::move(culprits);
    break;
  }
  return departure;
}

bool FirstBlockedSequence::Add(const v1::Fault& departure) {
  if (!Blocks(departure.sequence_number())) {
    fault_ = departure;
    return true;
  }
  if (!fault_.has_value() ||
      departure.sequence_number() > fault_->sequence_number())
    return false;
  // If some ranks left and others died at the same point, blame those that
  // died.
  if (departure.kind() != fault_->kind()) {
    if (departure.kind() == v1::Fault::KIND_DEAD) fault_ = departure;
    return false;
  }
  auto& ranks = *fault_->mutable_at_fault();
  for (const int rank : departure.at_fault()) {
    if (std::binary_search(ranks.begin(), ranks.end(), rank)) continue;
    ranks.Add(rank);
    std::inplace_merge(ranks.begin(), ranks.end() - 1, ranks.end());
  }
  for (const std::string& line : departure.evidence()) {
    const auto& known = fault_->evidence();
    if (known.size() < kMaxEvidence &&
        std::find(known.begin(), known.end(), line) == known.end())
      fault_->add_evidence(line);
  }
  return false;
}

}  // namespace muster
