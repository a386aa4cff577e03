#include "server/coordinator/storage/etcd/term.h"

#include <algorithm>
#include <utility>

#include "core/base/clock.h"
#include "core/base/secret.h"
#include "core/base/status.h"

namespace muster {
namespace {

// A write that is sent to a dead etcd leader is never answered, so the first
// tries have a short timeout. Later tries get longer timeouts, in case the disk
// is slow.
constexpr int kQuickTries = 3;
constexpr absl::Duration kFirstLimit = absl::Seconds(1);
constexpr absl::Duration kLastLimit = absl::Seconds(16);
constexpr absl::Duration kPause = absl::Milliseconds(50);

}  // namespace

Term::Term(const EtcdOptions& options, int64_t lease, int64_t revision,
           std::string last_write)
    : options_(options),
      keys_{options.prefix},
      fence_(revision),
      client_(options),
      renewer_(options),
      last_write_(std::move(last_write)),
      revision_(revision),
      renewed_(Now()),
      keeper_(&Term::KeepLease, this, lease) {}

Term::~Term() {
  End(absl::CancelledError());
  keeper_.join();
}

void Term::End(const absl::Status& reason) {
  {
    absl::MutexLock lock(&mutex_);
    end_.Update(reason);
  }
  client_.Close();
  renewer_.Close();
}

absl::Status Term::AwaitEnd(absl::Duration limit) const {
  absl::MutexLock lock(&mutex_);
  mutex_.AwaitWithTimeout(
      absl::Condition(
          +[](const absl::Status* end) { return !end->ok(); }, &end_),
      limit);
  return end_;
}

absl::Status Term::Deposed() {
  End(absl::UnavailableError("this replica has lost its lease in etcd"));
  return AwaitEnd(absl::ZeroDuration());
}

void Term::KeepLease(int64_t lease) {
  for (absl::Duration pause; AwaitEnd(pause).ok();) {
    const absl::StatusOr<bool> alive =
        renewer_.Renew(lease, options_.lease / 4);
    pause = alive.ok() ? options_.lease / 8 : kPause;
    if (!alive.value_or(true)) return Deposed().IgnoreError();
    absl::MutexLock lock(&mutex_);
    trouble_ = alive.status();
    if (alive.ok()) renewed_ = Now();
  }
}

// Ending the term here is not needed for safety. It only sends the clients to
// another replica. It waits a little longer than the lease, because etcd
// expires no leases while it elects its own leader.
void Term::EndIfCutOff() {
  absl::ReleasableMutexLock lock(&mutex_);
  if (Now() < renewed_ + 1.25 * options_.lease) return;
  const std::string cause =
      trouble_.ok() ? "the process was paused or starved of CPU time"
                    : std::string(trouble_.message());
  lock.Release();
  End(absl::UnavailableError("this replica has not renewed its lease: " +
                             cause));
}

absl::StatusOr<Etcd::TransactionReply> Term::TransactWithRetry(
    const Etcd::Transaction& transaction) {
  MUSTER_RETURN_IF_ERROR(AwaitEnd(absl::ZeroDuration()));
  int timeouts = 0;
  for (absl::Duration limit = kFirstLimit;;) {
    const absl::Time start = Now();
    absl::StatusOr<Etcd::TransactionReply> reply =
        client_.Transact(transaction, limit);
    if (reply.ok()) {
      revision_ = reply->header().revision();
      return reply;
    }
    MUSTER_RETURN_IF_ERROR(AwaitEnd(kPause));
    if (!absl::IsUnavailable(reply.status())) return reply;
    if (Now() > start + limit && ++timeouts > kQuickTries)
      limit = std::min(2 * limit, kLastLimit);
  }
}

absl::StatusOr<Etcd::TransactionReply> Term::Read(Etcd::Transaction reads) {
  *reads.add_conditions() = CreatedAt(keys_.leader(), fence_);
  // Always include a read. Otherwise etcd lets one member answer without
  // consulting the others.
  *reads.add_then() = EtcdRead(keys_.last_write());
  MUSTER_ASSIGN_OR_RETURN(Etcd::TransactionReply reply,
                          TransactWithRetry(reads));
  if (!reply.held()) return Deposed();
  if (!doubtful_write_.empty() &&
      EntryAt(reply, reads.then_size() - 1).value() == doubtful_write_)
    last_write_ = doubtful_write_;
  doubtful_write_.clear();
  return reply;
}

// Each write is conditional on the id of the previous write. A delayed
// duplicate therefore does nothing, and a retry can tell whether the first try
// took effect.
absl::Status Term::Write(Etcd::Transaction writes) {
  const std::string id = RandomId();
  *writes.add_conditions() = CreatedAt(keys_.leader(), fence_);
  Etcd::Condition& is_next = *writes.add_conditions();
  is_next.set_property(Etcd::Condition::PROPERTY_VALUE);
  is_next.set_key(keys_.last_write());
  is_next.set_value(last_write_);
  *writes.add_then() = EtcdPut(keys_.last_write(), id);
  *writes.add_otherwise() = EtcdRead(keys_.last_write());

  const absl::StatusOr<Etcd::TransactionReply> reply =
      TransactWithRetry(writes);
  if (!reply.ok()) {
    // etcd reports a full database after the write that has filled it.
    doubtful_write_ = id;
    return reply.status();
  }
  // A new leader replaces the id as it is elected.
  if (!reply->held() && EntryAt(*reply, 0).value() != id) return Deposed();
  last_write_ = id;
  return absl::OkStatus();
}

}  // namespace muster
