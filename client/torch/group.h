#ifndef MUSTER_CLIENT_TORCH_GROUP_H_
#define MUSTER_CLIENT_TORCH_GROUP_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/torch/call_origins.h"
#include "muster/muster.h"

namespace muster::adapter {

// How soon a wait notices a signal.
inline constexpr std::chrono::nanoseconds kWaitSlice =
    std::chrono::milliseconds(100);
// Muster's longest timeout. Programs pass longer ones to mean "no timeout".
inline constexpr std::chrono::milliseconds kLongestTimeout =
    std::chrono::days(365);

// Clamps a torch timeout to the range that Muster accepts.
std::chrono::nanoseconds ClampTimeout(std::chrono::milliseconds timeout);

// This process's rank in one Muster group. Thread-safe.
class Group : public std::enable_shared_from_this<Group> {
 public:
  struct JoinOptions {
    std::string name;
    int64_t rank;
    int64_t size;
    std::string job;
    std::string worker;
    std::string token;
    // If it is not empty, the group keeps these private servers running.
    std::string servers_key;
    std::chrono::milliseconds timeout;
  };

  // These two wait for the other ranks. A signal handler that raises an
  // exception ends the wait.
  static std::shared_ptr<Group> Join(const JoinOptions& options);
  std::shared_ptr<Group> Subgroup(const std::vector<int64_t>& ranks,
                                  std::chrono::milliseconds timeout) const;

  // Joins a new top group on the same servers, which replaces this one: this
  // rank leaves this group first. If this group was the world, the new one is.
  // Unlike a subgroup, it can form when ranks of this group have died.
  // `purpose` must be the same on all its ranks, and must differ from that of
  // other groups.
  std::shared_ptr<Group> Replace(const std::string& purpose, int64_t rank,
                                 int64_t size,
                                 std::chrono::milliseconds timeout);

  // The group with all ranks of torch's default group, or null.
  static std::shared_ptr<Group> World();
  void BecomeWorld();

  // Leaves all groups of the process. `exit_error` is empty, or the exception
  // because of which the process exits.
  static void LeaveAll(const std::string& exit_error);

  Group(muster_group* handle, std::chrono::milliseconds timeout);
  ~Group();

  const muster_group* handle() const { return handle_; }
  int rank() const { return static_cast<int>(muster_group_rank(handle_)); }
  int size() const { return static_cast<int>(muster_group_size(handle_)); }
  // Whether the program has called destroy_process_group for it.
  bool destroyed() const { return destroyed_; }
  void MarkDestroyed() { destroyed_ = true; }
  // True after Abort() or Leave().
  bool has_ended() const { return has_ended_; }

  // In torch, each rank has a timeout of its own.
  std::chrono::nanoseconds timeout() const;
  void SetTimeout(std::chrono::milliseconds timeout);
  // In nanoseconds, or 0 while this rank uses the group's timeout.
  int64_t own_timeout() const { return own_timeout_; }

  // Ends the group on every rank, with this one at fault.
  void Abort(const std::string& reason);
  // Fails the works that are pending, and all later ones.
  void Leave();

  // Only for CallOrder, under its lock.
  CallOrigins::GroupHistory& history() { return history_; }

 private:
  muster_group* const handle_;
  // How its top group was joined.
  JoinOptions options_;
  std::atomic<muster_servers*> servers_ = nullptr;
  std::atomic<int64_t> own_timeout_ = 0;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> destroyed_ = false;
  CallOrigins::GroupHistory history_;
};

}  // namespace muster::adapter

#endif  // MUSTER_CLIENT_TORCH_GROUP_H_
