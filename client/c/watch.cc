// Watching.

#include "client/cpp/watch/watch.h"

#include "client/c/boundary.h"
#include "muster/muster.h"

using muster::Watch;

muster_error* muster_watch_start(int64_t rank, int64_t size,
                                 int64_t ends_on_failure) {
  return muster::Attempt([&] {
    return Watch::OfThisProcess().Start(rank, size, ends_on_failure != 0);
  });
}

muster_error* muster_watch_connect(const char* worker, const char* job,
                                   const char* token) {
  using muster::Text;
  return muster::Attempt([&] {
    return Watch::OfThisProcess().Connect(Text(worker), Text(job), Text(token));
  });
}

int64_t muster_watch_add_group(const char* name, const char* backend,
                               const int64_t* ranks, int64_t count) {
  if (!muster::CheckList("ranks", ranks, count).ok()) return -1;
  return Watch::OfThisProcess().AddGroup(muster::Text(name),
                                         muster::Text(backend),
                                         {ranks, static_cast<size_t>(count)});
}

int64_t muster_watch_begin(const muster_watched_call* call) {
  const absl::StatusOr<muster_watched_call> given = muster::ReadSized(call);
  return given.ok() ? Watch::OfThisProcess().Begin(*given) : 0;
}

void muster_watch_begin_wait(int64_t id, int64_t blocks) {
  Watch::OfThisProcess().BeginWait(id, blocks != 0);
}

void muster_watch_end_wait() { Watch::OfThisProcess().EndWait(); }

void muster_watch_end(int64_t id, int64_t failed, int64_t source_rank) {
  Watch::OfThisProcess().End(id, failed != 0, static_cast<int>(source_rank));
}

void muster_watch_withdraw(int64_t id) { Watch::OfThisProcess().Withdraw(id); }

void muster_watch_exit(int64_t status, const char* error,
                       int64_t from_backend) {
  Watch::OfThisProcess().Exit(static_cast<int>(status), muster::Text(error),
                              from_backend != 0);
}
