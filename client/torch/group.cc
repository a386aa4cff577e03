#include "client/torch/group.h"

#include <algorithm>
#include <future>
#include <mutex>

#include "client/torch/error.h"
#include "client/torch/python.h"

namespace muster::adapter {
namespace {

struct GroupRegistry {
  std::mutex mutex;
  std::vector<std::weak_ptr<Group>> groups;
  std::weak_ptr<Group> world;
};

GroupRegistry& AllGroups() {
  static auto* const registry = new GroupRegistry;
  return *registry;
}

// Runs `join` on another thread, so that this one can run signal handlers.
template <typename Function>
std::shared_ptr<Group> JoinInterruptibly(muster_join_options options,
                                         std::chrono::milliseconds timeout,
                                         Function join) {
  int64_t cancelled = 0;
  options.struct_size = sizeof(options);
  options.timeout = options.join_timeout = ClampTimeout(timeout).count();
  options.cancelled = &cancelled;
  std::shared_ptr<Group> group;
  std::future<std::optional<Error>> joining =
      std::async(std::launch::async, [&] {
        muster_group* handle = nullptr;
        std::optional<Error> error = Error::Take(join(&options, &handle));
        if (!error.has_value())
          group = std::make_shared<Group>(handle, timeout);
        return error;
      });
  try {
    while (joining.wait_for(kWaitSlice) != std::future_status::ready)
      CheckSignals();
  } catch (...) {
    std::atomic_ref<int64_t>(cancelled).store(1);
    throw;
  }
  if (const std::optional<Error> error = joining.get()) error->Throw();

  GroupRegistry& registry = AllGroups();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.groups,
                [](const auto& each) { return each.expired(); });
  registry.groups.push_back(group);
  return group;
}

// Returns null if the job has no private servers. Otherwise someone else must
// hold them now, so that this finds them running.
muster_servers* HoldServers(const Group::JoinOptions& options) {
  if (options.servers_key.empty()) return nullptr;
  const muster_servers_options running = {.struct_size = sizeof(running),
                                          .job = options.job.c_str(),
                                          .key = options.servers_key.c_str()};
  muster_servers* servers = nullptr;
  Check(muster_servers_start(&running, &servers));
  return servers;
}

}  // namespace

std::chrono::nanoseconds ClampTimeout(std::chrono::milliseconds timeout) {
  return std::clamp(timeout, std::chrono::milliseconds(1), kLongestTimeout);
}

std::shared_ptr<Group> Group::Join(const JoinOptions& options) {
  std::shared_ptr<Group> group =
      JoinInterruptibly({.name = options.name.c_str(),
                         .rank = options.rank,
                         .size = options.size,
                         .job = options.job.c_str(),
                         .worker = options.worker.c_str(),
                         .token = options.token.c_str()},
                        options.timeout, muster_join);
  group->options_ = options;
  group->servers_ = HoldServers(options);
  return group;
}

std::shared_ptr<Group> Group::Subgroup(
    const std::vector<int64_t>& ranks,
    std::chrono::milliseconds timeout) const {
  std::shared_ptr<Group> subgroup = JoinInterruptibly(
      {.rank = -1, .size = -1}, timeout,
      [&](const muster_join_options* options, muster_group** group) {
        return muster_subgroup(handle_, ranks.data(), std::ssize(ranks),
                               options, group);
      });
  subgroup->options_ = options_;
  return subgroup;
}

std::shared_ptr<Group> Group::Replace(const std::string& purpose, int64_t rank,
                                      int64_t size,
                                      std::chrono::milliseconds timeout) {
  JoinOptions options = options_;
  options.name = purpose;
  options.rank = rank;
  options.size = size;
  options.timeout = timeout;
  // If the new group does not form, this one keeps the servers for another try.
  if (servers_ == nullptr) servers_ = HoldServers(options_);
  has_ended_ = true;
  muster_group_leave(handle_);
  std::shared_ptr<Group> next = Join(options);
  if (World().get() == this) next->BecomeWorld();
  return next;
}

std::shared_ptr<Group> Group::World() {
  const std::scoped_lock lock(AllGroups().mutex);
  return AllGroups().world.lock();
}

void Group::BecomeWorld() {
  const std::scoped_lock lock(AllGroups().mutex);
  AllGroups().world = weak_from_this();
}

void Group::LeaveAll(const std::string& exit_error) {
  std::unique_lock lock(AllGroups().mutex);
  const std::vector<std::weak_ptr<Group>> groups = AllGroups().groups;
  lock.unlock();
  for (const std::weak_ptr<Group>& each : groups) {
    const std::shared_ptr<Group> group = each.lock();
    if (group == nullptr) continue;
    if (!exit_error.empty())
      muster_group_note_exit_error(group->handle_, exit_error.c_str());
    group->Leave();
  }
}

Group::Group(muster_group* handle, std::chrono::milliseconds timeout)
    : handle_(handle) {
  // Another rank may have asked for a different one.
  if (muster_group_timeout(handle_) != ClampTimeout(timeout).count())
    SetTimeout(timeout);
}

Group::~Group() {
  muster_group_free(handle_);
  muster_servers_free(servers_);
}

std::chrono::nanoseconds Group::timeout() const {
  const int64_t own = own_timeout_;
  return std::chrono::nanoseconds(own != 0 ? own
                                           : muster_group_timeout(handle_));
}

void Group::SetTimeout(std::chrono::milliseconds timeout) {
  own_timeout_ = ClampTimeout(timeout).count();
}

void Group::Abort(const std::string& reason) {
  muster_group_abort(handle_, reason.c_str());
  has_ended_ = true;
}

void Group::Leave() {
  has_ended_ = true;
  muster_group_leave(handle_);
  muster_servers_free(servers_.exchange(nullptr));
}

}  // namespace muster::adapter
