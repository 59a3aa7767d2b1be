#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Each rank sums its share of the squares below 1000. With an argument, the last rank aborts. */
int main(int argc, char **argv) {
    int rank, size;
    long mine = 0, total = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 1 && rank == size - 1) MPI_Abort(MPI_COMM_WORLD, 7);
    for (long i = rank; i < 1000; i += size) mine += i * i;
    MPI_Allreduce(&mine, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    const char *node = getenv("SLURMD_NODENAME");
    printf("rank %d of %d on %s total %ld\n", rank, size, node ? node : "?", total);
    MPI_Finalize();
    return 0;
}
