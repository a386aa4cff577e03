#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_WORKS_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_WORKS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/message/call_message.h"

namespace muster {

// A guest's work as it stands. Copies share the outputs.
struct GrpcRankWork {
  // With the outputs' elements if those are at most `limit` bytes.
  v1::Work ToProto(int64_t limit = kMaxInlineBytes) const;
  bool pending() const { return record.state() == v1::Work::STATE_PENDING; }

  // Without outputs and error.
  v1::Work record;
  absl::Status error;
  TensorList outputs;
  bool outputs_as_bytes = false;
  // Whether the outputs were read and have made room.
  bool outputs_dropped = false;
  bool read = false;
  std::string request_id;
  // See HeldCall.
  std::shared_ptr<void> charge;
};

// A guest's works: all that are pending or unread, and the latest that were
// read, so that a read can be repeated. Not thread-safe.
class GrpcRankWorks {
 public:
  // A pending work with the next id and sequence number.
  absl::StatusOr<GrpcRankWork*> Add(const HeldCall& call,
                                    const std::string& request_id);
  absl::StatusOr<GrpcRankWork*> Find(int64_t id);
  std::optional<int64_t> FindRequest(const std::string& request_id) const;

  // The caller has had the outputs of a work that has ended. That may remove
  // earlier works.
  void MarkRead(int64_t id);

  std::map<int64_t, GrpcRankWork>& by_id() { return by_id_; }

 private:
  std::map<int64_t, GrpcRankWork> by_id_;
  absl::flat_hash_map<std::string, int64_t> by_request_id_;
  int64_t last_id_ = 0;
  // How many collectives and how many transfers there have been.
  int64_t submitted_[2] = {};
  // The works that have been read, oldest first.
  std::deque<int64_t> read_;
  // Those of them that still have their outputs, and how large these are.
  std::deque<std::pair<int64_t, int64_t>> kept_;
  int64_t kept_bytes_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_WORKS_H_
