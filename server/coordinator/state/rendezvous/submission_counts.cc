#include "server/coordinator/state/rendezvous/submission_counts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/work/fault.h"

namespace muster {
namespace {

constexpr int64_t kMaxReportedBytes = int64_t{64} << 20;

}  // namespace

absl::Status SubmissionCounts::Add(const v1::CommitRequest& report,
                                   int top_rank) {
  if (reported_.contains(report.rank())) return absl::OkStatus();
  const auto bytes = static_cast<int64_t>(report.ByteSizeLong());
  if (bytes_ + bytes > kMaxReportedBytes)
    return absl::ResourceExhaustedError(
        absl::StrCat("the total size of the votes on one step would exceed ",
                     FormatBytes(kMaxReportedBytes)));
  bytes_ += bytes;
  reported_.insert(report.rank());
  questions_.emplace(report.step(), report.attempt());
  for (const auto& [group, count] : report.submitted()) {
    auto& by_count = ranks_[group];
    by_count[count].push_back(top_rank);
    if (by_count.size() > 1)
      disputed_ = std::min(group, disputed_.value_or(group));
  }
  return absl::OkStatus();
}

std::optional<v1::Fault> SubmissionCounts::FindMismatch(int size) const {
  if (!disputed_.has_value() || std::ssize(reported_) < size ||
      questions_.size() > 1)
    return std::nullopt;
  std::map<int64_t, std::vector<int>> by_count = ranks_.at(*disputed_);
  std::vector<std::vector<int>> sides;
  sides.reserve(by_count.size());
  for (auto& [count, ranks] : by_count) {
    std::sort(ranks.begin(), ranks.end());
    sides.push_back(ranks);
  }
  v1::Fault fault = MakeFault(
      v1::Fault::KIND_MISMATCH, Minority(sides),
      absl::StrCat("the ranks came to commit step ", questions_.begin()->first,
                   " after different numbers of collectives in group ",
                   Quoted(*disputed_)));
  for (const auto& [count, ranks] : by_count)
    AddEvidence(fault, ranks, absl::StrCat("submitted ", count));
  return fault;
}

}  // namespace muster
