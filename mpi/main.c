/* The commands that take --part, with the ranks of an MPI job as the parts. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "program.h"

typedef struct team {
  int size;
  int *sizes, *starts;
  char *heard;
} team;

static tfckpt_status fail(tfckpt_error *err) {
  snprintf(err->message, sizeof err->message, "the ranks' messages do not fit in memory");
  return err->code = TFCKPT_NO_MEMORY;
}

/* A failure of MPI itself ends the job, which is its default. */
static tfckpt_status gather(void *user, tfckpt_bytes mine, tfckpt_bytes *all, tfckpt_error *err) {
  team *ranks = user;
  if (mine.size > (size_t)(INT_MAX / ranks->size)) return fail(err);
  int size = (int)mine.size, total = 0;
  MPI_Allgather(&size, 1, MPI_INT, ranks->sizes, 1, MPI_INT, MPI_COMM_WORLD);
  for (int i = 0; i < ranks->size; total += ranks->sizes[i++]) ranks->starts[i] = total;
  free(ranks->heard);
  if (!(ranks->heard = malloc((size_t)total + 1))) return fail(err);
  MPI_Allgatherv(mine.data, size, MPI_BYTE, ranks->heard, ranks->sizes, ranks->starts, MPI_BYTE,
                 MPI_COMM_WORLD);
  for (int i = 0; i < ranks->size; i++)
    all[i] = (tfckpt_bytes){ranks->heard + ranks->starts[i], (size_t)ranks->sizes[i]};
  return TFCKPT_OK;
}

int main(int argc, char **argv) {
  enum { EXIT_TROUBLE = 2 };
  int rank, threading, status = EXIT_TROUBLE;
  team ranks = {0};
  setenv("NO_COLOR", "1", 1); /* mpirun gives each rank a terminal, wherever its own output goes */
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.size);
  ranks.sizes = calloc((size_t)ranks.size, sizeof(int));
  ranks.starts = calloc((size_t)ranks.size, sizeof(int));
  tfckpt_part part = {
      .index = (uint32_t)rank, .count = (uint32_t)ranks.size, .gather = gather, .user = &ranks};
  if (ranks.sizes && ranks.starts) status = cli_main(argc, argv, &part);
  free(ranks.sizes);
  free(ranks.starts);
  free(ranks.heard);
  /* The others may be waiting for a rank that failed alone. Leaving without MPI_Finalize makes the
   * launcher end them all, and unlike MPI_Abort it lets this rank's message through first. */
  if (status != EXIT_TROUBLE) MPI_Finalize();
  return status;
}
