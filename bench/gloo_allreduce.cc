// One rank of stock Gloo: its own TCP transport on loopback, in this process.
//
//   gloo_allreduce RANK RANKS FOLDER BYTES...

#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/method.h"
#include "gloo/allreduce.h"
#include "gloo/barrier.h"
#include "gloo/math.h"
#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/transport/tcp/device.h"

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  const auto context = std::make_shared<gloo::rendezvous::Context>(
      std::stoi(argv[1]), std::stoi(argv[2]));
  gloo::rendezvous::FileStore store(argv[3]);
  auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
  context->connectFullMesh(store, device);
  const auto barrier = [&] {
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
    return absl::OkStatus();
  };

  using Algorithm = gloo::AllreduceOptions::Algorithm;
  for (int i = 4; i < argc; ++i) {
    std::vector<float> values(std::stoll(argv[i]) / sizeof(float));
    for (const Algorithm algorithm : {Algorithm::RING, Algorithm::BCUBE}) {
      const auto allreduce = [&] {
        gloo::AllreduceOptions options(context);
        options.setAlgorithm(algorithm);
        options.setOutput(values.data(), values.size());
        options.setReduceFunction(
            [](void* sum, const void* a, const void* b, size_t count) {
              gloo::sum<float>(sum, a, b, count);
            });
        gloo::allreduce(options);
        return absl::OkStatus();
      };
      const std::string label =
          absl::StrCat(R"("algorithm":")",
                       algorithm == Algorithm::RING ? "ring" : "bcube", "\"");
      if (!muster::bench::Report({context->rank, context->size,
                                  absl::MakeSpan(values), allreduce, barrier},
                                 label))
        return 1;
    }
  }
}
