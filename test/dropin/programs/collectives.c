/* An MPI job that checks every element of each collective, from eager to rendezvous sizes.
 * With any argument, it checks one-sided operations too. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank;
static int ranks;

static int element(int from, int to, int index) { return from * 1000003 + to * 10007 + index; }

static void expect(const char* collective, int count, int got, int wanted) {
  if (got == wanted) return;
  fprintf(stderr, "rank %d, %s of %d: %d, not %d\n", rank, collective, count, got, wanted);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static void run_collectives(int count, int* out, int* in) {
  const int all = count * ranks;
  for (int i = 0; i < all; ++i) out[i] = element(rank, i / count, i % count);

  MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < all; ++i)
    expect("alltoall", count, in[i], element(i / count, rank, i % count));

  MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < all; ++i) expect("allgather", count, in[i], element(i / count, 0, i % count));

  MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) {
    int sum = 0;
    for (int from = 0; from < ranks; ++from) sum += element(from, 0, i);
    expect("allreduce", count, in[i], sum);
  }

  MPI_Bcast(out, count, MPI_INT, ranks - 1, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i) expect("bcast", count, out[i], element(ranks - 1, 0, i));
}

/* Each rank puts to the next, gets that back, and adds 1 to the first rank's last element. */
static void run_one_sided(int count, int* out, int* in) {
  const int next = (rank + 1) % ranks;
  long* window = NULL;
  MPI_Win handle;
  MPI_Win_allocate((MPI_Aint)((count + 1) * sizeof(long)), sizeof(long), MPI_INFO_NULL,
                   MPI_COMM_WORLD, (void*)&window, &handle);
  window[count] = 0;
  for (int i = 0; i < count; ++i) out[i] = element(rank, next, i);
  MPI_Win_fence(0, handle);
  MPI_Put(out, count, MPI_INT, next, 0, count, MPI_INT, handle);
  MPI_Win_fence(0, handle);
  MPI_Get(in, count, MPI_INT, next, 0, count, MPI_INT, handle);
  const long one = 1;
  long earlier = 0;
  MPI_Fetch_and_op(&one, &earlier, MPI_LONG, 0, count, MPI_SUM, handle);
  MPI_Win_fence(0, handle);
  for (int i = 0; i < count; ++i) expect("get", count, in[i], out[i]);
  if (rank == 0) expect("fetch and add", 1, (int)window[count], ranks);
  MPI_Win_free(&handle);
}

int main(int argc, char** argv) {
  enum { LARGEST = 1 << 16 };
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int* out = calloc((size_t)LARGEST * ranks, sizeof(int));
  int* in = calloc((size_t)LARGEST * ranks, sizeof(int));
  for (int count = 1; count <= LARGEST; count *= 16) run_collectives(count, out, in);
  if (argc > 1) run_one_sided(LARGEST, out, in);
  free(out);
  free(in);
  printf("rank %d of %d is right\n", rank, ranks);
  return MPI_Finalize();
}
