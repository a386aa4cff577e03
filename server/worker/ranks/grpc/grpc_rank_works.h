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

// The current state of one work of a gRPC rank. Copies of this struct share the
// output tensors.
struct GrpcRankWork {
  // The result includes the outputs' elements if they have at most `limit`
  // bytes.
  v1::Work ToProto(int64_t limit = kMaxInlineBytes) const;
  bool pending() const { return record.state() == v1::Work::STATE_PENDING; }

  // The work's proto, without its outputs and its error.
  v1::Work record;
  absl::Status error;
  TensorList outputs;
  bool outputs_as_bytes = false;
  // Whether the outputs were read and then freed to make room.
  bool outputs_dropped = false;
  bool read = false;
  std::string request_id;
  // See HeldCall.
  std::shared_ptr<void> charge;
};

// Stores the works of a gRPC rank. It keeps all works that are pending or
// unread. It also keeps the latest works that were read, so that a client can
// repeat a read. Not thread-safe.
class GrpcRankWorks {
 public:
  // Adds a pending work with the next id and sequence number.
  absl::StatusOr<GrpcRankWork*> Add(const HeldCall& call,
                                    const std::string& request_id);
  absl::StatusOr<GrpcRankWork*> Find(int64_t id);
  std::optional<int64_t> FindRequest(const std::string& request_id) const;

  // Records that the client has received the outputs of a finished work. This
  // may remove works that were read earlier.
  void MarkRead(int64_t id);

  std::map<int64_t, GrpcRankWork>& by_id() { return by_id_; }

 private:
  std::map<int64_t, GrpcRankWork> by_id_;
  absl::flat_hash_map<std::string, int64_t> by_request_id_;
  int64_t last_id_ = 0;
  // The numbers of collectives (index 0) and transfers (index 1) submitted so
  // far.
  int64_t submitted_[2] = {};
  // The works that have been read, oldest first.
  std::deque<int64_t> read_;
  // The read works that still have their outputs, as pairs of id and size in
  // bytes.
  std::deque<std::pair<int64_t, int64_t>> kept_;
  int64_t kept_bytes_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_WORKS_H_
