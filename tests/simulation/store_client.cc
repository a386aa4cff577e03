#include "tests/simulation/store_client.h"

namespace muster::simulation {

template <typename Request>
Request StoreClient::NewRequest() {
  Request request;
  request.set_job("job");
  request.set_key(key_);
  request.set_request_id(world_.NewId());
  return request;
}

void StoreClient::Add() {
  auto request = NewRequest<v1::AddRequest>();
  request.set_amount(1);
  world_.Call<v1::AddResponse>(
      host_,
      [request](DurableState& state, const auto& caller, Step& step) {
        step.Reply(caller, state.store.Add(request, step));
      },
      [this](const absl::StatusOr<v1::AddResponse>& sum) {
        world_.Require(sum.ok() && sum->value() > rounds_,
                       "nothing acknowledged is lost");
        world_.Require(sum.ok() && sum->value() <= rounds_ + 1,
                       "a call takes effect once");
        Push();
      });
}

void StoreClient::Push() {
  auto request = NewRequest<v1::QueuePushRequest>();
  request.set_value(std::to_string(rounds_));
  world_.Call<v1::QueuePushResponse>(
      host_,
      [request](DurableState& state, const auto& caller, Step& step) {
        step.Reply(caller, state.store.QueuePush(request, step));
      },
      [this](const auto& pushed) {
        world_.Require(pushed.ok(), "a push succeeds");
        Pop();
      });
}

void StoreClient::Pop() {
  world_.Call<v1::QueuePopResponse>(
      host_,
      [request = NewRequest<v1::QueuePopRequest>()](
          DurableState& state, const auto& caller, Step& step) {
        state.store.QueuePop(request, caller, step);
      },
      [this](const absl::StatusOr<v1::QueuePopResponse>& item) {
        world_.Require(item.ok(), "nothing acknowledged is lost");
        world_.Require(item.ok() && item->value() == std::to_string(rounds_),
                       "a call takes effect once");
        ++rounds_;
        world_.After(world_.UpTo(600), [this] { Add(); });
      });
}

}  // namespace muster::simulation
