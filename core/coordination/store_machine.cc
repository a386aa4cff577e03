#include "core/coordination/store_machine.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace muster {
namespace {

constexpr size_t kMaxPeekBytes = size_t{64} << 10;
constexpr size_t kMaxMultiGetBytes = size_t{60} << 20;
constexpr size_t kMaxCounterDigits = 64;

// The topic of a job's watchers is the job's name alone.
std::string Topic(const std::string& job, const std::string& key) {
  return job + '\0' + key;
}

template <typename Request>
std::vector<std::string> KeysOf(const Request& request) {
  if constexpr (requires { request.key(); }) {
    return {request.key()};
  } else if constexpr (requires { request.keys(); }) {
    return {request.keys().begin(), request.keys().end()};
  } else {
    std::vector<std::string> keys;
    for (const v1::KeyValue& entry : request.entries())
      keys.push_back(entry.key());
    return keys;
  }
}

absl::Status CheckValue(const std::string& key, const std::string& value) {
  if (value.size() <= kMaxValueBytes) return absl::OkStatus();
  return Invalid("the value for key ", Quoted(key), " has ", value.size(),
                 " bytes; the limit is ", kMaxValueBytes);
}

absl::Status TimedOut(absl::Duration timeout, const std::string& job,
                      absl::string_view what) {
  return absl::DeadlineExceededError(
      absl::StrCat("waited ", absl::FormatDuration(timeout), " in job ",
                   Quoted(job), " for ", what));
}

}  // namespace

template <typename Response>
Response StoreMachine::AtRevision() const {
  Response response;
  response.set_revision(keys_.revision());
  return response;
}

template <typename Request>
absl::Status StoreMachine::CheckKeys(const Request& request) {
  for (const std::string& key : KeysOf(request)) {
    if (key.size() > kMaxKeyBytes)
      return Invalid("a key has ", key.size(), " bytes; the limit is ",
                     kMaxKeyBytes);
  }
  return CheckName("job", request.job());
}

template <typename Request>
void StoreMachine::Announce(const Request& request, Step& step) {
  for (const std::string& key : KeysOf(request)) {
    // A barrier's waiters wake only when the counter has reached their size.
    waiting_.Wake(Topic(request.job(), key), step,
                  Counter(request.job(), key).value_or(0));
  }
  waiting_.Wake(request.job(), step);
}

template <typename Response, typename Request, typename Apply>
absl::StatusOr<Response> StoreMachine::Write(const Request& request, Step& step,
                                             Apply apply,
                                             absl::Duration may_wait) {
  MUSTER_RETURN_IF_ERROR(CheckKeys(request));
  const int64_t before = keys_.revision();
  absl::StatusOr<Response> result = replies_.Once<Response>(
      request, step,
      [&]() -> absl::StatusOr<Response> {
        Response response;
        MUSTER_RETURN_IF_ERROR(apply(response));
        response.set_revision(keys_.revision());
        return response;
      },
      may_wait);
  if (keys_.revision() != before) Announce(request, step);
  return result;
}

void StoreMachine::AddGrowth(const std::string& job, const std::string& key,
                             const std::string& value,
                             KeySpace::Growth& growth) const {
  const std::string* old = keys_.Find(job, key);
  growth.bytes += KeySpace::Cost(key, value.size()) -
                  (old == nullptr ? 0 : KeySpace::Cost(key, old->size()));
  growth.keys += old == nullptr ? 1 : 0;
}

absl::Status StoreMachine::Put(const std::string& job, const std::string& key,
                               std::string value, Step& step) {
  MUSTER_RETURN_IF_ERROR(CheckValue(key, value));
  KeySpace::Growth growth;
  AddGrowth(job, key, value, growth);
  MUSTER_RETURN_IF_ERROR(keys_.Begin(job, growth, step.writes));
  keys_.Put(job, key, std::move(value), step.writes);
  return absl::OkStatus();
}

absl::StatusOr<int64_t> StoreMachine::Counter(const std::string& job,
                                              const std::string& key) const {
  const std::string* text = keys_.Find(job, key);
  int64_t counter = 0;
  if (text == nullptr ||
      (text->size() <= kMaxCounterDigits && absl::SimpleAtoi(*text, &counter)))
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
  return keys_.Find(job, key) != nullptr ||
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
        const std::string* current = keys_.Find(request.job(), request.key());
        response.set_swapped(current == nullptr
                                 ? request.expected().empty()
                                 : *current == request.expected());
        response.set_value(response.swapped()   ? request.desired()
                           : current == nullptr ? request.expected()
                                                : *current);
        return response.swapped()
                   ? Put(request.job(), request.key(), request.desired(), step)
                   : absl::OkStatus();
      });
}

absl::StatusOr<v1::AppendResponse> StoreMachine::Append(
    const v1::AppendRequest& request, Step& step) {
  return Write<v1::AppendResponse>(request, step, [&](auto&) {
    const std::string* current = keys_.Find(request.job(), request.key());
    return Put(
        request.job(), request.key(),
        current == nullptr ? request.value() : *current + request.value(),
        step);
  });
}

absl::StatusOr<v1::DeleteResponse> StoreMachine::Delete(
    const v1::DeleteRequest& request, Step& step) {
  return Write<v1::DeleteResponse>(
      request, step, [&](v1::DeleteResponse& response) {
        response.set_deleted(
            Has(request.job(), request.key(), /*queues_count=*/false));
        if (!response.deleted()) return absl::OkStatus();
        MUSTER_RETURN_IF_ERROR(keys_.Begin(request.job(), {}, step.writes));
        keys_.Put(request.job(), request.key(), std::nullopt, step.writes);
        return absl::OkStatus();
      });
}

absl::StatusOr<v1::MultiSetResponse> StoreMachine::MultiSet(
    const v1::MultiSetRequest& request, Step& step) {
  return Write<v1::MultiSetResponse>(request, step, [&](auto&) {
    std::map<std::string, const std::string*> last;
    for (const v1::KeyValue& entry : request.entries()) {
      MUSTER_RETURN_IF_ERROR(CheckValue(entry.key(), entry.value()));
      last[entry.key()] = &entry.value();
    }
    if (last.empty()) return absl::OkStatus();
    KeySpace::Growth growth;
    for (const auto& [key, value] : last)
      AddGrowth(request.job(), key, *value, growth);
    MUSTER_RETURN_IF_ERROR(keys_.Begin(request.job(), growth, step.writes));
    for (const auto& [key, value] : last)
      keys_.Put(request.job(), key, *value, step.writes);
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::QueuePushResponse> StoreMachine::QueuePush(
    const v1::QueuePushRequest& request, Step& step) {
  return Write<v1::QueuePushResponse>(request, step, [&](auto&) {
    MUSTER_RETURN_IF_ERROR(CheckValue(request.key(), request.value()));
    MUSTER_RETURN_IF_ERROR(
        keys_.Begin(request.job(),
                    {KeySpace::Cost(request.key(), request.value().size()), 1},
                    step.writes));
    keys_.Push(request.job(), request.key(), request.value(), step.writes);
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::CheckResponse> StoreMachine::Check(
    const v1::CheckRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckKeys(request));
  auto response = AtRevision<v1::CheckResponse>();
  response.set_present(std::all_of(request.keys().begin(), request.keys().end(),
                                   [&](const std::string& key) {
                                     return Has(request.job(), key,
                                                /*queues_count=*/true);
                                   }));
  return response;
}

absl::StatusOr<v1::PeekResponse> StoreMachine::Peek(
    const v1::PeekRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckKeys(request));
  auto response = AtRevision<v1::PeekResponse>();
  size_t bytes = 0;
  for (const std::string& key : request.keys()) {
    const std::string* value = keys_.Find(request.job(), key);
    if (value == nullptr || (bytes += value->size()) > kMaxPeekBytes)
      return AtRevision<v1::PeekResponse>();
    response.add_values(*value);
  }
  return response;
}

absl::StatusOr<v1::CountResponse> StoreMachine::Count(
    const v1::CountRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
  auto response = AtRevision<v1::CountResponse>();
  response.set_count(std::ssize(keys_.job(request.job()).values));
  return response;
}

absl::StatusOr<v1::ListResponse> StoreMachine::List(
    const v1::ListRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckName("job", request.job()));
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

absl::StatusOr<v1::QueueLengthResponse> StoreMachine::QueueLength(
    const v1::QueueLengthRequest& request, Step& /*step*/) {
  MUSTER_RETURN_IF_ERROR(CheckKeys(request));
  auto response = AtRevision<v1::QueueLengthResponse>();
  const auto& queues = keys_.job(request.job()).queues;
  if (const auto queue = queues.find(request.key()); queue != queues.end())
    response.set_length(std::ssize(queue->second));
  return response;
}

template <typename Request, typename Response, typename Fill>
void StoreMachine::AwaitKeys(const Request& request, Caller<Response> caller,
                             Step& step, Fill fill) {
  constexpr bool kQueuesCount = std::is_same_v<Request, v1::WaitRequest>;
  const absl::StatusOr<absl::Duration> timeout = TimeoutOf(request);
  if (!timeout.ok()) return step.Reply(std::move(caller), timeout.status());
  if (absl::Status status = CheckKeys(request); !status.ok())
    return step.Reply(std::move(caller), status);

  const auto wanted =
      std::make_shared<const std::vector<std::string>>(KeysOf(request));
  // Each try goes round once from the key that it last waited for, so that a
  // wait for n keys costs about n in all.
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
              response.set_value(*keys_.Find(job, wanted[0]));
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
                const std::string& value = *keys_.Find(job, key);
                bytes += value.size();
                if (bytes > kMaxMultiGetBytes) {
                  return absl::ResourceExhaustedError(
                      absl::StrCat("the values together are over ",
                                   FormatBytes(kMaxMultiGetBytes)));
                }
                response.add_values(value);
              }
              return absl::OkStatus();
            });
}

void StoreMachine::QueuePop(const v1::QueuePopRequest& request,
                            Caller<v1::QueuePopResponse> caller, Step& step) {
  using Response = v1::QueuePopResponse;
  const absl::StatusOr<absl::Duration> timeout = TimeoutOf(request);
  if (!timeout.ok()) return step.Reply(std::move(caller), timeout.status());
  if (absl::Status status = CheckKeys(request); !status.ok())
    return step.Reply(std::move(caller), status);
  const auto attempt = [this, request](Step& step) -> Attempt<Response> {
    absl::StatusOr<Response> result = replies_.Once<Response>(
        request, step, [&]() -> absl::StatusOr<Response> {
          if (!keys_.job(request.job()).queues.contains(request.key())) {
            return absl::NotFoundError(
                absl::StrCat("queue ", Quoted(request.key()), " is empty"));
          }
          MUSTER_RETURN_IF_ERROR(keys_.Begin(request.job(), {}, step.writes));
          auto response = AtRevision<Response>();
          response.set_value(
              keys_.Pop(request.job(), request.key(), step.writes));
          return response;
        });
    if (request.block() && absl::IsNotFound(result.status()))
      return Blocked{Topic(request.job(), request.key())};
    return result;
  };
  waiting_.Add(std::move(caller), *timeout, step, attempt, [request, timeout] {
    return TimedOut(*timeout, request.job(),
                    "a value in queue " + Quoted(request.key()));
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
      *timeout);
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
  if (absl::Status status = CheckName("job", watcher->request().job());
      !status.ok())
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
