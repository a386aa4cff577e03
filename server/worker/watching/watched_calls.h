#ifndef MUSTER_SERVER_WORKER_WATCHING_WATCHED_CALLS_H_
#define MUSTER_SERVER_WORKER_WATCHING_WATCHED_CALLS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/protocol/watching.h"
#include "server/worker/reporting/work_log.h"
#include "server/worker/watching/call_log_reader.h"

namespace muster {

// Follows the calls of one watched rank in all its groups. It turns them into
// reports for the ledger, and into statuses for the diagnosis engine.
class WatchedCalls {
 public:
  struct Setting {
    std::string job;
    std::string worker;
    int rank;
    int size;
    bool keeps_ledger;
  };

  WatchedCalls(Setting setting, CallLogReader reader);

  const CallLogReader& reader() const { return reader_; }
  // Reads the definitions of new groups, and returns all valid ones so far.
  const std::vector<v1::WatchedGroup>& ReadGroups();

  // The other methods need a seat.
  void SetSeat(const v1::WatchedSeat& seat);
  // Reads what the rank has done since the last time.
  void ReadCalls();
  // Whether a call has failed, and the rank has made no other since.
  bool HasFailedCall() const;
  // Logs the pending calls as failed. They still show in the status, unless the
  // rank has `finished` its program without them.
  void NoteExit(bool finished);

  // Returns a report for each group in which something has changed.
  std::vector<v1::Report> TakeReports();
  // Makes the next reports repeat the latest works, for a restarted
  // coordinator.
  void Rewind();
  // Returns a status for each group, the top group first.
  std::vector<v1::GenerationStatus> Describe(const v1::Dispute& dispute) const;

 private:
  struct Group {
    // Only the names and the ids are set.
    v1::Group record;
    int rank = 0;
    int size = 0;
    std::optional<WorkLog> log;
    int64_t submitted = 0;
    std::map<int64_t, int64_t> transfers_started;
    absl::Time last_start;
    absl::Time last_collective_end = absl::InfinitePast();
    v1::WatchedCalls unsent_digests;
    // The id of the collective that has the last of those digests.
    uint64_t last_digest_id = 0;
    bool changed = false;
  };

  // Returns null if the index is not that of a valid group.
  Group* GroupAt(uint32_t index);
  void Seat(Group& group) const;
  void OnStart(const ObservedCall& call, Group& group);
  void CountTransfer(const ObservedCall& call, Group& group);
  static void OnWithdrawn(const ObservedCall& call, Group& group);
  void OnEnd(const ObservedCall& call, Group& group);
  WorkLog::WatchedWork WorkOf(const ObservedCall& call) const;
  v1::WatchedCalls TakeDigests(Group& group, absl::Time now) const;
  // When the rank began to wait for the call, or nothing if it is not waiting.
  std::optional<absl::Time> WaitingSince(const ObservedCall& call) const;
  v1::PendingCall DescribeCall(const ObservedCall& call, absl::Time since,
                               absl::Time now) const;
  void AddPending(const ObservedCall& call, bool is_queued, absl::Time now,
                  v1::RankStatus& status) const;

  const Setting setting_;
  CallLogReader reader_;
  // A previous worker has reported the calls up to this one.
  const uint64_t reported_id_;
  v1::WatchedSeat seat_;
  std::vector<v1::WatchedGroup> definitions_;
  // By their index in the log. The first is the top group. An invalid one has
  // the size 0.
  std::deque<Group> groups_;
  uint32_t groups_read_ = 0;
  size_t definition_bytes_ = 0;
  // The number of entries in all groups' `transfers_started`.
  size_t transfer_counts_ = 0;
  // By id. A call that has failed stays here until the rank makes another one,
  // because it shows what the rank was waiting for.
  std::map<uint64_t, ObservedCall> pending_;
  bool has_exited_ = false;
  bool has_finished_ = false;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_WATCHING_WATCHED_CALLS_H_
