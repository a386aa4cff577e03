#ifndef MUSTER_CORE_COORDINATION_KEY_SPACE_H_
#define MUSTER_CORE_COORDINATION_KEY_SPACE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/status/status.h"
#include "core/coordination/policy.h"
#include "core/coordination/rows.h"

namespace muster {

inline constexpr size_t kMaxKeyBytes = 8191;
inline constexpr size_t kMaxValueBytes = size_t{8} << 20;

// The store's data: each job's values, queues and latest changes, within their
// bounds. Every change goes into a write batch too.
class KeySpace {
 public:
  struct Value {
    // Null in a change that deletes.
    std::shared_ptr<const std::string> bytes;
    int64_t revision;
  };
  struct Job {
    std::map<std::string, Value> values;
    // None is empty.
    std::map<std::string, std::deque<Value>> queues;
    // All changes to values after `forgotten`, oldest first.
    std::deque<std::pair<std::string, Value>> history;
    int64_t forgotten = 0;
    // The number of the first one's row. Until there are rows, none.
    std::optional<int64_t> first_row;
    int64_t queued = 0;
    int64_t bytes = 0;
    int64_t history_bytes = 0;
  };

  explicit KeySpace(const Policy& policy) : policy_(policy) {}

  struct Growth {
    int64_t bytes = 0;
    int64_t keys = 0;
  };

  // What an entry counts against the bounds.
  static int64_t Cost(const std::string& key, size_t value_bytes);

  int64_t revision() const { return revision_; }
  const absl::node_hash_map<std::string, Job>& jobs() const { return jobs_; }
  // An unknown job is empty.
  const Job& job(const std::string& name) const;
  const std::string* Find(const std::string& job_name,
                          const std::string& key) const;

  // Starts a revision for the changes that follow, unless they would grow the
  // job or the store past its bound.
  absl::Status Begin(const std::string& job_name, Growth growth,
                     WriteBatch& writes);
  // A `value` of none deletes.
  void Put(const std::string& job_name, const std::string& key,
           std::optional<std::string> value, WriteBatch& writes);
  void Push(const std::string& job_name, const std::string& key,
            const std::string& value, WriteBatch& writes);
  // The queue must not be empty.
  std::string Pop(const std::string& job_name, const std::string& key,
                  WriteBatch& writes);

  void DropHistory(const std::string& name, WriteBatch& writes);
  void RemoveJob(const std::string& name, WriteBatch& writes);

  // Takes the rows in the order of their keys. False if one is malformed.
  bool Load(RowKind kind, const std::string& job_name, const std::string& name,
            absl::string_view value);

 private:
  void Charge(Job& job, int64_t bytes);
  void Remember(Job& job, std::string key, Value change);
  void Trim(const std::string& name, Job& job, size_t most, WriteBatch& writes);
  bool LoadHistory(Job& job, const std::string& name, absl::string_view value);

  const Policy policy_;
  int64_t revision_ = 0;
  int64_t bytes_ = 0;
  absl::node_hash_map<std::string, Job> jobs_;
  // Stands for the jobs without data.
  const Job empty_;
};

}  // namespace muster

#endif  // MUSTER_CORE_COORDINATION_KEY_SPACE_H_
