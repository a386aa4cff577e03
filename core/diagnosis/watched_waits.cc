#include "core/diagnosis/watched_waits.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

namespace muster {

std::vector<int> FindUnreachable(const ProcessIndex& index) {
  // A host is named by its first process, and is known by any of its addresses.
  std::map<absl::string_view, int> host_at;
  std::map<int, std::vector<int>> processes_on;
  for (int process = 0; process < std::ssize(index.processes()); ++process) {
    const v1::WatchedStatus* status = index[process].watched;
    if (status == nullptr || status->tcp().own().empty()) continue;
    int host = process;
    for (const std::string& address : status->tcp().own()) {
      if (const auto known = host_at.find(address); known != host_at.end())
        host = known->second;
    }
    for (const std::string& address : status->tcp().own())
      host_at.emplace(address, host);
    processes_on[host].push_back(process);
  }
  std::set<std::pair<int, int>> links;
  for (const auto& [host, processes] : processes_on) {
    for (const int process : processes) {
      for (const std::string& address :
           index[process].watched->tcp().unreachable()) {
        if (const auto other = host_at.find(address);
            other != host_at.end() && other->second != host)
          links.insert(std::minmax(host, other->second));
      }
    }
  }
  std::map<int, size_t> link_counts;
  for (const auto& [one, other] : links) {
    ++link_counts[one];
    ++link_counts[other];
  }
  const auto is_in_all = [&](const auto& entry) {
    return entry.second == links.size();
  };
  if (std::ranges::any_of(link_counts, is_in_all))
    std::erase_if(link_counts, std::not_fn(is_in_all));
  std::vector<int> processes;
  for (const auto& [host, count] : link_counts)
    processes.insert(processes.end(), processes_on[host].begin(),
                     processes_on[host].end());
  return processes;
}

bool AreAllBlocked(const Waits& waits, const ProcessIndex& index) {
  const auto is_blocked = [&](int process) {
    return index[process].watched != nullptr &&
           index[process].watched->blocked() && !waits.young.contains(process);
  };
  return waits.unfinished.empty() &&
         std::ranges::all_of(waits.stuck, [&](const Wait& wait) {
           // Nothing shows whether a receive from any rank already has a
           // sender.
           const bool may_be_matched =
               wait.kind == Wait::kTransfer && !wait.work->has_peer();
           return !may_be_matched &&
                  std::ranges::all_of(wait.waiters, is_blocked);
         });
}

}  // namespace muster
