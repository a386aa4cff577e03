#include "core/base/process.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/text.h"

namespace muster {
namespace {

// The quota of one cgroup, of version 2 or 1, in cores.
int64_t Quota(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT_MAX;
}

// The bytes left under the memory limit of one cgroup, of version 2 or 1.
int64_t Headroom(const std::string& folder) {
  int64_t room = 0;
  if (!(std::ifstream(folder + "/memory.max") >> room) &&
      !(std::ifstream(folder + "/memory.limit_in_bytes") >> room))
    return INT64_MAX;
  std::map<std::string, int64_t> used;
  std::ifstream statistics(folder + "/memory.stat");
  for (std::string name; statistics >> name;) statistics >> used[name];
  return room - used["anon"] - used["total_rss"] -
         std::max(used["shmem"], used["total_shmem"]);
}

// The folders of this process's cgroups and of their ancestors, whose limits
// also apply.
std::vector<std::string> CgroupFolders(const std::string& root) {
  std::vector<std::string> folders;
  std::ifstream cgroups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    // "ID:CONTROLLERS:PATH".
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    std::string folder = absl::StrCat(root, "/sys/fs/cgroup/", fields[1]);
    for (const absl::string_view part : absl::StrSplit(fields[2], '/')) {
      absl::StrAppend(&folder, "/", part);
      folders.push_back(folder);
    }
  }
  return folders;
}

}  // namespace

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string HostName() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return Printable(name);
}

std::string ProcessState(int pid) {
  std::ifstream file(absl::StrCat("/proc/", pid, "/status"));
  for (std::string line; std::getline(file, line);) {
    // "State:\tT (stopped)".
    if (line.starts_with("State:\t") && line.size() > 11)
      return line.substr(10, line.size() - 11);
  }
  return "";
}

int CpuLimit(const std::string& root) {
  cpu_set_t cores;
  int64_t limit = sched_getaffinity(0, sizeof(cores), &cores) == 0
                      ? CPU_COUNT(&cores)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  for (const std::string& folder : CgroupFolders(root))
    limit = std::min(limit, Quota(folder));
  return static_cast<int>(limit);
}

int64_t MemoryHeadroom(const std::string& root) {
  int64_t headroom = INT64_MAX;
  for (const std::string& folder : CgroupFolders(root))
    headroom = std::min(headroom, Headroom(folder));
  return headroom;
}

int64_t TaskLimit(const std::string& root) {
  int64_t limit = INT64_MAX;
  for (const std::string& folder : CgroupFolders(root)) {
    if (int64_t most = 0; std::ifstream(folder + "/pids.max") >> most)
      limit = std::min(limit, most);
  }
  return limit;
}

}  // namespace muster
