#include "server/coordinator/state/ledger/timeline.h"

#include <algorithm>
#include <map>
#include <vector>

#include "core/base/proto_time.h"
#include "core/work/fault.h"

namespace muster {
namespace {

using wire::v1::Timeline;
// The records of one sequence number, by rank.
using Slice = absl::flat_hash_map<int, const v1::WorkRecord*>;

constexpr int kMaxRows = 32;
constexpr size_t kMaxColumns = 72;
constexpr size_t kMaxOpenColumns = 4;

float Seconds(const google::protobuf::Duration& duration) {
  return static_cast<float>(absl::ToDoubleSeconds(FromProto(duration)));
}

// Returns the row of each rank.
std::vector<int> AddRows(const v1::Generation& generation,
                         const std::set<int>& singled_out, Timeline& timeline) {
  const int share = (generation.members_size() + kMaxRows - 1) / kMaxRows;
  std::vector<int> row_of;
  bool after_single = false;
  for (const v1::Member& member : generation.members()) {
    const bool single = singled_out.contains(TopRank(member));
    if (std::exchange(after_single, single) || single ||
        member.rank() % share == 0)
      timeline.add_rows();
    timeline.mutable_rows()->rbegin()->add_ranks(TopRank(member));
    row_of.push_back(timeline.rows_size() - 1);
  }
  for (Timeline::Row& row : *timeline.mutable_rows())
    std::sort(row.mutable_ranks()->begin(), row.mutable_ranks()->end());
  return row_of;
}

// Decides which rank's cell a shared row shows: first a missing work, then a
// work that has not succeeded, then the rank that arrived last.
auto Prominence(const Timeline::Cell& cell) {
  return std::tuple(cell.state() == v1::WorkRecord::STATE_UNSPECIFIED,
                    cell.state() != v1::WorkRecord::STATE_SUCCEEDED,
                    cell.late());
}

void AddColumn(const Slice& slice, const v1::Generation& generation,
               const std::vector<int>& row_of, Timeline& timeline) {
  float longest = 0;
  for (const auto& [rank, work] : slice)
    longest = std::max(longest, Seconds(work->waited()));
  Timeline::Column& column = *timeline.add_columns();
  for (const v1::Member& member : generation.members()) {
    Timeline::Cell cell;
    cell.set_rank(TopRank(member));
    if (const auto found = slice.find(member.rank()); found != slice.end()) {
      const v1::WorkRecord& work = *found->second;
      if (!column.has_work()) *column.mutable_work() = work;
      cell.set_state(work.state());
      cell.set_waited(Seconds(work.waited()));
      cell.set_ran(Seconds(work.ran()));
      if (work.has_waited() && !work.transfer())
        cell.set_late(longest - cell.waited());
    }
    if (row_of[member.rank()] == column.cells_size()) {
      *column.add_cells() = cell;
    } else if (Timeline::Cell& shown = *column.mutable_cells()->rbegin();
               Prominence(cell) > Prominence(shown)) {
      shown = cell;
    }
  }
  column.mutable_work()->clear_fault();
}

}  // namespace

Timeline MakeTimeline(const WorkRecords& records, const v1::Group& group,
                      bool transfers, const std::set<int>& singled_out) {
  const v1::Generation& generation = group.generation();
  Timeline timeline;
  timeline.set_group(group.name());
  timeline.set_transfers(transfers);
  const std::vector<int> row_of = AddRows(generation, singled_out, timeline);
  std::map<int64_t, Slice> slices;
  for (const auto& [revision, work] : records.all()) {
    if (work.generation_id() != generation.id()) continue;
    if (work.transfer()) timeline.set_has_transfers(true);
    if (work.transfer() == transfers)
      slices[work.sequence_number()][work.rank()] = &work;
  }
  // Skip a collective that only some workers reported in detail, because its
  // gaps would mean nothing. The exception is the first few collectives that
  // are still open, where a gap shows a missing rank.
  std::vector<const Slice*> shown;
  size_t whole = 0;
  for (const auto& [sequence_number, slice] : slices) {
    if (transfers || slice.size() == row_of.size()) {
      shown.resize(whole++);
    } else if (shown.size() == whole + kMaxOpenColumns ||
               std::all_of(slice.begin(), slice.end(), [](const auto& entry) {
                 return entry.second->state() ==
                        v1::WorkRecord::STATE_SUCCEEDED;
               })) {
      continue;
    }
    shown.push_back(&slice);
  }
  for (size_t i = shown.size() - std::min(shown.size(), kMaxColumns);
       i < shown.size(); ++i)
    AddColumn(*shown[i], generation, row_of, timeline);
  return timeline;
}

}  // namespace muster
