#ifndef MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_SPACE_H_
#define MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_SPACE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "server/coordinator/state/base/policy.h"
#include "server/coordinator/state/base/rows.h"

namespace muster {

inline constexpr size_t kMaxKeyBytes = 8191;
inline constexpr size_t kMaxValueBytes = size_t{8} << 20;

// Holds the store's data, which is each job's values, queues and recent
// changes, and enforces the limits on it. Every change is also added to a write
// batch.
//
// No change needs a large commit. A large write first stores a mark that
// declares the rows of its revision void. It then stores its rows next to the
// old ones, and takes effect when the mark is deleted. Removing a job first
// stores a mark that declares all the job's rows void. After a crash, Load()
// skips the void rows, and they are deleted before the job's next change.
class KeySpace {
 public:
  struct Value {
    bool deleted() const { return buffer == nullptr; }
    absl::string_view bytes() const { return {buffer->data(), size}; }

    // The value is the first `size` bytes of this buffer. An append extends the
    // buffer in place, which leaves the earlier values in the history intact.
    std::shared_ptr<std::string> buffer;
    size_t size = 0;
    int64_t revision = 0;
  };
  // A key's present value, and the rows that hold it.
  struct Entry : Value {
    RowKind kind = RowKind::kValue;
    // The revision of the last change that was not an append.
    int64_t origin = 0;
    // The revisions of its kAppended rows.
    std::vector<int64_t> appended;
  };
  struct Job {
    int64_t keys() const { return std::ssize(values) + queued; }

    std::map<std::string, Entry> values;
    // No queue is empty. An item's `revision` is the number of its row.
    std::map<std::string, std::deque<Value>> queues;
    // The ids of the meetings under which the job may have keys.
    std::set<std::string, std::less<>> meetings;
    // All changes to values after `forgotten`, oldest first.
    std::deque<std::pair<std::string, Value>> history;
    int64_t forgotten = 0;
    // The row number of the first entry in `history`.
    int64_t first_row = 0;
    int64_t queued = 0;
    int64_t bytes = 0;
    int64_t history_bytes = 0;
    // The marks and the void rows that Load() has found.
    bool was_removed = false;
    int64_t unfinished = -1;
    std::vector<std::string> void_rows;
  };
  struct Growth {
    int64_t bytes = 0;
    int64_t keys = 0;
  };
  using KeyValue = std::pair<const std::string*, const std::string*>;

  explicit KeySpace(const Policy& policy) : policy_(policy) {}

  // Returns how many bytes an entry counts for in the limits.
  static int64_t Cost(const std::string& key, size_t value_bytes);

  int64_t revision() const { return revision_; }
  const absl::node_hash_map<std::string, Job>& jobs() const { return jobs_; }
  // An unknown job is empty.
  const Job& job(const std::string& name) const;
  // Valid until the key changes.
  std::optional<absl::string_view> Find(const std::string& job_name,
                                        const std::string& key) const;

  // Each of these creates one revision. It fails and changes nothing if the job
  // or the store would exceed a limit. The keys must be distinct.
  absl::Status Put(const std::string& job_name,
                   absl::Span<const KeyValue> entries, WriteBatch& writes);
  absl::Status Append(const std::string& job_name, const std::string& key,
                      const std::string& suffix, WriteBatch& writes);
  absl::Status Push(const std::string& job_name, const std::string& key,
                    const std::string& value, WriteBatch& writes);

  // Each of the next three also creates one revision. For Erase(), the key must
  // exist.
  void Erase(const std::string& job_name, const std::string& key,
             WriteBatch& writes);
  // The queue must not be empty.
  std::string Pop(const std::string& job_name, const std::string& key,
                  WriteBatch& writes);
  // Puts a value that was popped from this queue back at its front.
  void Unpop(const std::string& job_name, const std::string& key,
             const std::string& value, WriteBatch& writes);

  void AddMeeting(const std::string& job_name, const std::string& id,
                  WriteBatch& writes);
  // Deletes some of the keys under a meeting's id. After the last key, it also
  // deletes the meeting and returns true.
  bool ShrinkMeeting(const std::string& job_name, const std::string& id,
                     WriteBatch& writes);

  // Deletes the void rows that Load() has found.
  void DropVoidRows(const std::string& name, WriteBatch& writes);
  void DropHistory(const std::string& name, WriteBatch& writes);
  // Deletes the job's data. It leaves only a record that tells watchers that
  // they have missed changes.
  void ClearJob(const std::string& name, WriteBatch& writes);
  // Removes the record that ClearJob() leaves. Does nothing if the job has any
  // data.
  void ForgetIfEmpty(const std::string& name, WriteBatch& writes);

  // Loads one row. Rows must be passed in the order of their keys. Returns
  // false if the row is malformed.
  bool Load(RowKind kind, const std::string& job_name, const std::string& name,
            absl::string_view value);

 private:
  static Value MakeValue(std::string bytes, int64_t revision);

  absl::Status CheckRoom(const std::string& job_name, Growth growth) const;
  // Starts a revision.
  Job& Begin(const std::string& job_name, WriteBatch& writes);
  void Charge(Job& job, int64_t bytes);
  void Store(const std::string& job_name, const std::string& key, Entry& entry,
             Stage stage, WriteBatch& writes);
  void Remove(const std::string& job_name, Job& job, const std::string& key,
              WriteBatch& writes);
  void RemoveFront(const std::string& job_name, Job& job,
                   const std::string& key, WriteBatch& writes);
  // Adds a change to the history. For an append, the stored row leaves out the
  // first `kept_bytes`, which did not change.
  void Record(const std::string& job_name, Job& job, const std::string& key,
              const Value& change, size_t kept_bytes, Stage stage,
              WriteBatch& writes);
  void Trim(const std::string& name, Job& job, size_t most, WriteBatch& writes);

  bool LoadMark(Job& job, const std::string& name, absl::string_view value);
  bool LoadHistory(const std::string& job_name, Job& job,
                   const std::string& name, absl::string_view value);
  bool LoadValue(RowKind kind, const std::string& job_name, Job& job,
                 const std::string& key, absl::string_view value);
  bool LoadNumbered(RowKind kind, const std::string& job_name, Job& job,
                    const std::string& name, absl::string_view value);
  void FinishLoading(const std::string& job_name, Job& job);

  const Policy policy_;
  int64_t revision_ = 0;
  int64_t bytes_ = 0;
  absl::node_hash_map<std::string, Job> jobs_;
  // Returned by job() for a job without data.
  const Job empty_;
};

}  // namespace muster

#endif  // MUSTER_SERVER_COORDINATOR_STATE_STORE_KEY_SPACE_H_
