// One rank of Open MPI.
//
//   mpirun -n RANKS mpi_allreduce BYTES...

#include <string>
#include <vector>

#include "bench/method.h"
#include "mpi.h"

int main(int argc, char** argv) {
  // MPI ends the job on any error of its own.
  MPI_Init(&argc, &argv);
  muster::bench::Subject subject = {};
  MPI_Comm_rank(MPI_COMM_WORLD, &subject.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &subject.ranks);
  subject.barrier = [] {
    MPI_Barrier(MPI_COMM_WORLD);
    return absl::OkStatus();
  };
  for (int i = 1; i < argc; ++i) {
    std::vector<float> values(std::stoll(argv[i]) / sizeof(float));
    subject.values = absl::MakeSpan(values);
    subject.allreduce = [&] {
      MPI_Allreduce(MPI_IN_PLACE, values.data(),
                    static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
      return absl::OkStatus();
    };
    if (!muster::bench::Report(subject, R"("algorithm":"default")"))
      MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
