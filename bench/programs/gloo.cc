// One rank of stock Gloo: its own TCP transport, in this process.
//
//   gloo RANK RANKS FOLDER OWN_IP COLLECTIVE SECONDS BYTES...

#include <memory>
#include <string>
#include <vector>

#include "bench/method.h"
#include "gloo/allgather.h"
#include "gloo/allreduce.h"
#include "gloo/alltoall.h"
#include "gloo/barrier.h"
#include "gloo/broadcast.h"
#include "gloo/gather.h"
#include "gloo/math.h"
#include "gloo/reduce.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/scatter.h"
#include "gloo/transport/tcp/device.h"

namespace muster::bench {
namespace {

using Algorithm = gloo::AllreduceOptions::Algorithm;
using Context = std::shared_ptr<gloo::Context>;
using Floats = absl::Span<float>;

void Sum(void* sum, const void* a, const void* b, size_t count) {
  gloo::sum<float>(sum, a, b, count);
}

void Max(void* max, const void* a, const void* b, size_t count) {
  gloo::max<float>(max, a, b, count);
}

void AllReduce(const Context& context, Floats values, decltype(Sum)* function,
               Algorithm algorithm) {
  gloo::AllreduceOptions options(context);
  options.setAlgorithm(algorithm);
  options.setOutput(values.data(), values.size());
  options.setReduceFunction(function);
  gloo::allreduce(options);
}

void AllToAll(const Context& context, Floats input, Floats output) {
  gloo::AlltoallOptions options(context);
  options.setInput(input.data(), input.size());
  options.setOutput(output.data(), output.size());
  gloo::alltoall(options);
}

// Gloo has none for this transport's buffers. This moves half of what PyTorch's
// way does, an allreduce of everything.
void ReduceScatter(const Context& context, Floats input, Floats output) {
  static std::vector<float> parts;
  parts.resize(input.size());
  AllToAll(context, input, absl::MakeSpan(parts));
  for (size_t at = output.size(); at < parts.size(); at += output.size())
    Sum(output.data(), at == output.size() ? parts.data() : output.data(),
        &parts[at], output.size());
}

void Scatter(const Context& context, Floats input, Floats output) {
  gloo::ScatterOptions options(context);
  std::vector<float*> parts;
  for (size_t at = 0; at < input.size(); at += output.size())
    parts.push_back(&input[at]);
  if (context->rank == 0) options.setInputs(parts, output.size());
  options.setOutput(output.data(), output.size());
  options.setRoot(0);
  gloo::scatter(options);
}

void Send(const Context& context, Floats input, Floats output) {
  const auto from =
      context->createUnboundBuffer(input.data(), input.size() * sizeof(float));
  const auto into = context->createUnboundBuffer(output.data(),
                                                 output.size() * sizeof(float));
  into->recv((context->rank + context->size - 1) % context->size, 0);
  from->send((context->rank + 1) % context->size, 0);
  into->waitRecv();
  from->waitSend();
}

void Call(const Context& context, Collective collective, Algorithm algorithm,
          Floats input, Floats output) {
  switch (collective) {
    case Collective::kAllReduce:
      return AllReduce(context, input, Sum, algorithm);
    case Collective::kReduce: {
      gloo::ReduceOptions options(context);
      options.setOutput(input.data(), input.size());
      options.setReduceFunction(Max);
      options.setRoot(0);
      return gloo::reduce(options);
    }
    case Collective::kBroadcast: {
      gloo::BroadcastOptions options(context);
      options.setOutput(input.data(), input.size());
      options.setRoot(0);
      return gloo::broadcast(options);
    }
    case Collective::kAllGather: {
      gloo::AllgatherOptions options(context);
      options.setInput(input.data(), input.size());
      options.setOutput(output.data(), output.size());
      return gloo::allgather(options);
    }
    case Collective::kGather: {
      gloo::GatherOptions options(context);
      options.setInput(input.data(), input.size());
      if (context->rank == 0) options.setOutput(output.data(), output.size());
      options.setRoot(0);
      return gloo::gather(options);
    }
    case Collective::kScatter:
      return Scatter(context, input, output);
    case Collective::kReduceScatter:
      return ReduceScatter(context, input, output);
    case Collective::kAllToAll:
      return AllToAll(context, input, output);
    case Collective::kSend:
      return Send(context, input, output);
    case Collective::kBarrier: {
      gloo::BarrierOptions options(context);
      return gloo::barrier(options);
    }
  }
}

void Run(const Context& context, const PeerRun& run, const Trial& trial,
         Algorithm algorithm) {
  std::vector<float> input(trial.input());
  std::vector<float> output(trial.output());
  const auto caller = [&](Collective collective) {
    return [&, collective] {
      Call(context, collective, algorithm, absl::MakeSpan(input),
           absl::MakeSpan(output));
      return absl::OkStatus();
    };
  };
  run.Report({trial, reinterpret_cast<std::byte*>(input.data()),
              reinterpret_cast<std::byte*>(output.data()),
              caller(trial.collective()), caller(Collective::kBarrier),
              [&](Floats values) {
                AllReduce(context, values, Max, Algorithm::RING);
                return absl::OkStatus();
              }},
             algorithm == Algorithm::BCUBE ? "bcube" : "default");
}

}  // namespace
}  // namespace muster::bench

int main(int argc, char** argv) {
  namespace bench = muster::bench;
  if (argc < 5) return 2;
  const auto context = std::make_shared<gloo::rendezvous::Context>(
      std::stoi(argv[1]), std::stoi(argv[2]));
  gloo::rendezvous::FileStore store(argv[3]);
  auto device = gloo::transport::tcp::CreateDevice(argv[4]);
  context->connectFullMesh(store, device);
  const bench::PeerRun run(absl::MakeSpan(argv + 5, argv + argc), context->rank,
                           context->size);
  for (const bench::Trial& trial : run.trials) {
    bench::Run(context, run, trial, bench::Algorithm::RING);
    if (trial.collective() == bench::Collective::kAllReduce)
      bench::Run(context, run, trial, bench::Algorithm::BCUBE);
  }
}
