#include "cli/private_jobs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/channel/packet_socket.h"

namespace muster {

absl::StatusOr<std::map<std::string, std::string>> FindPrivateJob(
    const std::string& name) {
  std::map<std::string, std::map<std::string, std::string>> jobs;
  for (const std::string& base : {GetEnv("TMPDIR"), std::string("/tmp")}) {
    std::error_code unreadable;
    for (const auto& entry :
         std::filesystem::directory_iterator(base, unreadable)) {
      struct stat folder;
      if (!entry.path().filename().string().starts_with("muster-") ||
          lstat(entry.path().c_str(), &folder) != 0 ||
          folder.st_uid != geteuid())
        continue;
      std::map<std::string, std::string> settings;
      std::ifstream file(entry.path() / kSettingsFile);
      for (std::string line; std::getline(file, line);)
        settings.insert(absl::StrSplit(line, absl::MaxSplits('=', 1)));
      if ((name.empty() || name == settings["MUSTER_JOB"]) &&
          settings.contains("MUSTER_WORKER") &&
          ConnectToWorker(settings["MUSTER_WORKER"]).ok())
        jobs[settings["MUSTER_JOB"]] = settings;
    }
  }
  if (jobs.size() == 1) return jobs.begin()->second;
  if (jobs.empty())
    return absl::NotFoundError(
        absl::StrCat("no job ", name.empty() ? "" : Quoted(name) + " ",
                     "of this user runs on this host with servers of its own; "
                     "those go with their job, and PyTorch starts them only "
                     "once all ranks have called init_process_group"));
  return Invalid(
      "name one of the jobs that run here: ",
      absl::StrJoin(jobs, ", ", [](std::string* out, const auto& job) {
        out->append(Quoted(job.first));
      }));
}

}  // namespace muster
