#ifndef MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_TABLE_H_
#define MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_TABLE_H_

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "server/worker/ranks/grpc/grpc_rank.h"

namespace muster {

// A worker's guests, by job and member id. Event loop only.
class GrpcRankTable {
 public:
  GrpcRankTable(EventLoop& loop, JoinHandler join_handler)
      : loop_(loop), join_handler_(std::move(join_handler)) {}

  // The guest for a request, which must have a member id: a new one, unless
  // this is a retry.
  absl::StatusOr<GrpcRank*> Join(const v1::JoinRequest& request);

  // Renews its lease.
  absl::StatusOr<GrpcRank*> Find(const std::string& job,
                                 const std::string& member_id);

  bool quiet() const;

 private:
  using Name = std::pair<std::string, std::string>;

  EventLoop& loop_;
  const JoinHandler join_handler_;
  std::map<Name, GrpcRank*> by_name_;
  // A guest can outlive its name, while a kernel still uses its tensors.
  std::map<uint64_t, std::unique_ptr<GrpcRank>> all_;
  uint64_t next_id_ = 0;
};

}  // namespace muster

#endif  // MUSTER_SERVER_WORKER_RANKS_GRPC_GRPC_RANK_TABLE_H_
