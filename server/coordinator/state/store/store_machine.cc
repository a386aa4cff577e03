#include "server/coordinator/state/store/store_machine.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "server/coordinator/state/rendezvous/generated_names.h"

namespace muster {
namespace {

constexpr size_t kMaxPeekBytes = size_t{64} << 10;
constexpr size_t kMaxMultiGetBytes = size_t{60} << 20;
constexpr size_t kMaxCounterDigits = 64;

}  // namespace

std::string StoreMachine::Topic(const std::string& job,
                                const std::string& key) {
  return job + '\0' + key;
}

absl::Status StoreMachine::CheckValue(const std::string& key, size_t bytes) {
  if (bytes <= kMaxValueBytes) return absl::OkStatus();
  return Invalid("the value for key ", Quoted(key), " has ", bytes,
                 " bytes; the limit is ", kMaxValueBytes);
}

absl::Status StoreMachine::TimedOut(absl::Duration timeout,
                                    const std::string& job,
                                    absl::string_view what) {
  return absl::DeadlineExceededError(
      absl::StrCat("waited ", absl::FormatDuration(timeout), " in job ",
                   Quoted(job), " for ", what));
}

void StoreMachine::WakeWatchers(const std::string& job, Step& step) {
  waiting_.Wake(job, step);
}

template <typename Request>
void StoreMachine::Announce(const Request& request, Step& step) {
  if (waiting_.size() == 0) return;
  ForEachKey(request, [&](const std::string& key) {
    const std::string topic = Topic(request.job(), key);
    // A barrier's waiters wake only when the counter has reached their size.
    if (waiting_.IsAwaited(topic))
      waiting_.Wake(topic, step, Counter(request.job(), key).value_or(0));
  });
  WakeWatchers(request.job(), step);
}

void StoreMachine::NoteMeeting(const std::string& job, const std::string& key,
                               Step& step) {
  const absl::string_view prefix = PossibleMeetingOf(key);
  if (prefix.empty() || keys_.job(job).meetings.contains(prefix)) return;
  for (const std::string& id : LatestMeetings(groups_, job)) {
    if (id == prefix) keys_.AddMeeting(job, id, step.writes);
  }
}

template <typename Response, typename Request, typename Apply>
absl::StatusOr<Response> StoreMachine::Write(const Request& request, Step& step,
                                             Apply apply,
                                             const WriteTraits& traits) {
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  const int64_t before = keys_.revision();
  absl::StatusOr<Response> result = replies_.Once<Response>(
      request, step,
      [&]() -> absl::StatusOr<Response> {
        Response response;
        MUSTER_RETURN_IF_ERROR(apply(response));
        response.set_revision(keys_.revision());
        return response;
      },
      traits);
  if (keys_.revision() == before) return result;
  ForEachKey(request, [&](const std::string& key) {
    NoteMeeting(request.job(), key, step);
  });
  Announce(request, step);
  return result;
}

absl::Status StoreMachine::Put(const std::string& job, const std::string& key,
                               const std::string& value, Step& step) {
  MUSTER_RETURN_IF_ERROR(CheckValue(key, value.size()));
  return keys_.Put(job, {{&key, &value}}, step.writes);
}

absl::StatusOr<int64_t> StoreMachine::Counter(const std::string& job,
                                              const std::string& key) const {
  const absl::string_view text = keys_.Find(job, key).value_or("0");
  int64_t counter = 0;
  if (text.size() <= kMaxCounterDigits && absl::SimpleAtoi(text, &counter))
    return counter;
  return absl::FailedPreconditionError(absl::StrCat(
      "the value of key ", Quoted(key), " is not a 64-bit integer"));
}

absl::StatusOr<int64_t> StoreMachine::AddTo(const std::string& job,
                                            const std::string& key,
                                            int64_t amount, Step& step) {
  MUSTER_ASSIGN_OR_RETURN(const int64_t counter, Counter(job, key));
  const auto sum = static_cast<int64_t>(static_cast<uint64_t>(counter) +
                                        static_cast<uint64_t>(amount));
  MUSTER_RETURN_IF_ERROR(Put(job, key, absl::StrCat(sum), step));
  return sum;
}

bool StoreMachine::Has(const std::string& job, const std::string& key,
                       bool queues_count) const {
  return keys_.Find(job, key).has_value() ||
         (queues_count && keys_.job(job).queues.contains(key));
}

absl::StatusOr<v1::SetResponse> StoreMachine::Set(const v1::SetRequest& request,
                                                  Step& step) {
  return Write<v1::SetResponse>(request, step, [&](auto&) {
    return Put(request.job(), request.key(), request.value(), step);
  });
}

absl::StatusOr<v1::AddResponse> StoreMachine::Add(const v1::AddRequest& request,
                                                  Step& step) {
  return Write<v1::AddResponse>(request, step, [&](v1::AddResponse& response) {
    const absl::StatusOr<int64_t> sum =
        AddTo(request.job(), request.key(), request.amount(), step);
    response.set_value(sum.value_or(0));
    return sum.status();
  });
}

absl::StatusOr<v1::CompareSetResponse> StoreMachine::CompareSet(
    const v1::CompareSetRequest& request, Step& step) {
  return Write<v1::CompareSetResponse>(
      request, step, [&](v1::CompareSetResponse& response) {
        const std::optional<absl::string_view> current =
            keys_.Find(request.job(), request.key());
        response.set_swapped(current.value_or("") == request.expected());
        response.set_value(response.swapped() ? request.desired()
                                              : std::string(current.value_or(
                                                    request.expected())));
        return response.swapped()
                   ? Put(request.job(), request.key(), request.desired(), step)
                   : absl::OkStatus();
      });
}

absl::StatusOr<v1::AppendResponse> StoreMachine::Append(
    const v1::AppendRequest& request, Step& step) {
  return Write<v1::AppendResponse>(request, step, [&](auto&) {
    const size_t before =
        keys_.Find(request.job(), request.key()).value_or("").size();
    MUSTER_RETURN_IF_ERROR(
        CheckValue(request.key(), before + request.value().size()));
    return keys_.Append(request.job(), request.key(), request.value(),
                        step.writes);
  });
}

absl::StatusOr<v1::DeleteResponse> StoreMachine::Delete(
    const v1::DeleteRequest& request, Step& step) {
  const auto erase = [&](v1::DeleteResponse& response) {
    response.set_deleted(
        Has(request.job(), request.key(), /*queues_count=*/false));
    if (!response.deleted()) return absl::OkStatus();
    // The history may hold copies of the value.
    if (replies_.IsShortOfRoom(step.now))
      keys_.DropHistory(request.job(), step.writes);
    keys_.Erase(request.job(), request.key(), step.writes);
    return absl::OkStatus();
  };
  return Write<v1::DeleteResponse>(request, step, erase, {.deletes = true});
}

absl::StatusOr<v1::MultiSetResponse> StoreMachine::MultiSet(
    const v1::MultiSetRequest& request, Step& step) {
  return Write<v1::MultiSetResponse>(request, step, [&](auto&) {
    // Iterate backwards, because the last entry wins if a key is repeated.
    std::vector<KeySpace::KeyValue> entries;
    for (auto entry = request.entries().rbegin();
         entry != request.entries().rend(); ++entry) {
      MUSTER_RETURN_IF_ERROR(CheckValue(entry->key(), entry->value().size()));
      entries.emplace_back(&entry->key(), &entry->value());
    }
    if (entries.empty()) return absl::OkStatus();
    std::stable_sort(entries.begin(), entries.end(),
                     [](auto a, auto b) { return *a.first < *b.first; });
    entries.erase(
        std::unique(entries.begin(), entries.end(),
                    [](auto a, auto b) { return *a.first == *b.first; }),
        entries.end());
    return keys_.Put(request.job(), entries, step.writes);
  });
}

absl::StatusOr<v1::QueuePushResponse> StoreMachine::QueuePush(
    const v1::QueuePushRequest& request, Step& step) {
  return Write<v1::QueuePushResponse>(request, step, [&](auto&) {
    MUSTER_RETURN_IF_ERROR(CheckValue(request.key(), request.value().size()));
    return keys_.Push(request.job(), request.key(), request.value(),
                      step.writes);
  });
}

absl::StatusOr<v1::CheckResponse> StoreMachine::Check(
    const v1::CheckRequest& request, Step& step) {
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  auto response = AtRevision<v1::CheckResponse>();
  response.set_present(std::all_of(request.keys().begin(), request.keys().end(),
                                   [&](const std::string& key) {
                                     return Has(request.job(), key,
                                                /*queues_count=*/true);
                                   }));
  return response;
}

absl::StatusOr<v1::PeekResponse> StoreMachine::Peek(
    const v1::PeekRequest& request, Step& step) {
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  auto response = AtRevision<v1::PeekResponse>();
  size_t bytes = 0;
  for (const std::string& key : request.keys()) {
    const auto value = keys_.Find(request.job(), key);
    if (!value.has_value() || (bytes += value->size()) > kMaxPeekBytes)
      return AtRevision<v1::PeekResponse>();
    response.add_values(value->data(), value->size());
  }
  return response;
}

absl::StatusOr<v1::CountResponse> StoreMachine::Count(
    const v1::CountRequest& request, Step& step) {
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  auto response = AtRevision<v1::CountResponse>();
  response.set_count(std::ssize(keys_.job(request.job()).values));
  return response;
}

absl::StatusOr<v1::ListResponse> StoreMachine::List(
    const v1::ListRequest& request, Step& step) {
  MUSTER_RETURN_IF_ERROR(Enter(request, step));
  MUSTER_ASSIGN_OR_RETURN(const int page_size, PageSizeOf(request));
  MUSTER_ASSIGN_OR_RETURN(const std::string start, PageStartOf(request));
  auto response = AtRevision<v1::ListResponse>();
  const auto& values = keys_.job(request.job()).values;
  for (auto entry = values.lower_bound(std::max(start, request.prefix()));
       entry != values.end() &&
       absl::StartsWith(entry->first, request.prefix());
       ++entry) {
    if (response.keys_size() == page_size) {
      response.set_next_page_token(PageToken(entry->first));
      break;
    }
    response.add_keys(entry->first);
  }
  return response;
}

template <typename Request, typename Response, typename Fill>
void StoreMachine::AwaitKeys(const Request& request, Caller<Response> caller,
                             Step& step, Fill fill) {
  constexpr bool kQueuesCount = std::is_same_v<Request, v1::WaitRequest>;
  const absl::StatusOr<absl::Duration> timeout = TimeoutOf(request);
  if (!timeout.ok()) return step.Reply(std::move(caller), timeout.status());
  if (absl::Status status = Enter(request, step); !status.ok())
    return step.Reply(std::move(caller), status);

  const auto wanted = std::make_shared<std::vector<std::string>>();
  ForEachKey(request, [&](const std::string& key) { wanted->push_back(key); });
  // Each try starts at the key that it last waited for and wraps around, so
  // that a wait for n keys takes O(n) time in total.
  auto attempt = [this, job = request.job(), wanted, fill,
                  next = size_t{0}](Step&) mutable -> Attempt<Response> {
    for (size_t seen = 0; seen < wanted->size();
         ++seen, next = (next + 1) % wanted->size()) {
      if (!Has(job, (*wanted)[next], kQueuesCount))
        return Blocked{Topic(job, (*wanted)[next])};
    }
    auto response = AtRevision<Response>();
    const absl::Status status = fill(job, *wanted, response);
    return status.ok() ? absl::StatusOr<Response>(std::move(response)) : status;
  };
  const auto overdue = [this, job = request.job(), wanted, timeout = *timeout] {
    constexpr int kMaxNamed = 5;
    std::string names;
    int missing = 0;
    for (const std::string& key : *wanted) {
      if (!Has(job, key, kQueuesCount) && ++missing <= kMaxNamed)
        absl::StrAppend(&names, missing == 1 ? "" : ", ", Quoted(key));
    }
    if (missing > kMaxNamed)
      absl::StrAppend(&names, " and ", missing - kMaxNamed, " more");
    return TimedOut(timeout, job,
                    absl::StrCat(missing == 1 ? "key " : "keys ", names));
  };
  waiting_.Add(std::move(caller), *timeout, step, std::move(attempt), overdue);
}

void StoreMachine::Get(const v1::GetRequest& request,
                       Caller<v1::GetResponse> caller, Step& step) {
  AwaitKeys(request, std::move(caller), step,
            [this](const std::string& job, const auto& wanted,
                   v1::GetResponse& response) {
              response.set_value(std::string(*keys_.Find(job, wanted[0])));
              return absl::OkStatus();
            });
}

void StoreMachine::Wait(const v1::WaitRequest& request,
                        Caller<v1::WaitResponse> caller, Step& step) {
  AwaitKeys(request, std::move(caller), step,
            [](const auto&...) { return absl::OkStatus(); });
}

void StoreMachine::MultiGet(const v1::MultiGetRequest& request,
                            Caller<v1::MultiGetResponse> caller, Step& step) {
  AwaitKeys(request, std::move(caller), step,
            [this](const std::string& job, const auto& wanted,
                   v1::MultiGetResponse& response) {
              size_t bytes = 0;
              for (const std::string& key : wanted) {
                const absl::string_view value = *keys_.Find(job, key);
                bytes += value.size();
                if (bytes > kMaxMultiGetBytes) {
                  return absl::ResourceExhaustedError(
                      absl::StrCat("the values together are over ",
                                   FormatBytes(kMaxMultiGetBytes)));
                }
                response.add_values(value.data(), value.size());
              }
              return absl::OkStatus();
            });
}

void StoreMachine::Barrier(const v1::BarrierRequest& request,
                           Caller<v1::BarrierResponse> caller, Step& step) {
  using Response = v1::BarrierResponse;
  const absl::StatusOr<absl::Duration> timeout = TimeoutOf(request);
  if (!timeout.ok()) return step.Reply(std::move(caller), timeout.status());
  if (request.size() < 1)
    return step.Reply(std::move(caller), Invalid("size is ", request.size(),
                                                 "; it must be at least 1"));
  absl::StatusOr<Response> arrival = Write<Response>(
      request, step,
      [&](auto&) {
        return AddTo(request.job(), request.key(), 1, step).status();
      },
      {.may_wait = *timeout});
  if (!arrival.ok()) return step.Reply(std::move(caller), std::move(arrival));
  const auto arrived = [this, request] {
    return Counter(request.job(), request.key()).value_or(0);
  };
  const auto attempt = [this, request, arrived](Step&) -> Attempt<Response> {
    if (arrived() < request.size())
      return Blocked{Topic(request.job(), request.key()), request.size()};
    return AtRevision<Response>();
  };
  waiting_.Add(
      std::move(caller), *timeout, step, attempt, [request, timeout, arrived] {
        return TimedOut(
            *timeout, request.job(),
            absl::StrCat("barrier ", Quoted(request.key()), ", where ",
                         arrived(), " of ", request.size(), " arrived"));
      });
}

void StoreMachine::Watch(const std::shared_ptr<Watcher>& watcher,
                         Caller<v1::WatchResponse> caller, Step& step) {
  if (absl::Status status = Enter(watcher->request(), step); !status.ok())
    return step.Reply(std::move(caller), status);
  waiting_.Add(std::move(caller), absl::InfiniteDuration(), step,
               [this, watcher](Step&) -> Attempt<v1::WatchResponse> {
                 absl::StatusOr<std::optional<v1::WatchResponse>> next =
                     watcher->Next(keys_);
                 if (!next.ok()) return next.status();
                 if (std::optional<v1::WatchResponse>& message = *next;
                     message.has_value())
                   return *std::move(message);
                 return Blocked{watcher->request().job()};
               });
}

}  // namespace muster
