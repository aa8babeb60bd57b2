/* What the library asks of the machine beyond POSIX. All Linux-only calls are behind this file. */
#ifndef TFCKPT_BASE_SYSTEM_H
#define TFCKPT_BASE_SYSTEM_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TFCKPT_CACHE_LINE 64
#define TFCKPT_HUGE_PAGE ((size_t)2 << 20)

/* Compiles a plain loop twice and picks at load time, for kernels that need no intrinsics. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define TFCKPT_VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define TFCKPT_VECTORIZED
#endif

/* For kernels with intrinsics: define them under `#ifdef TFCKPT_AVX2` with that attribute, and
 * call them if tfckpt_has_avx2(). Each has a portable twin. */
#if defined(__x86_64__) && !defined(TFCKPT_PORTABLE)
#define TFCKPT_AVX2 __attribute__((target("avx2,bmi,bmi2,f16c,fma,popcnt")))
static inline bool tfckpt_has_avx2(void) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
         __builtin_cpu_supports("fma");
}
#endif

#define TFCKPT_INLINE static inline __attribute__((always_inline))

/* The CPUs that this process may really use: its affinity mask, cut to its cgroup's quota. */
unsigned tfckpt_cpu_count(void);

/* A clock that never goes back. */
uint64_t tfckpt_milliseconds(void);

/* Moves a new thread off its creator's CPU, where Linux may leave it waiting for milliseconds while
 * another is idle. It stays free to run on any. */
void tfckpt_thread_move_away(pthread_t thread);

/* Waits that long at most for a thread to end, and says whether it has. */
bool tfckpt_thread_join(pthread_t thread, unsigned milliseconds);

/* Memory aligned to a cache line; from TFCKPT_HUGE_PAGE up, in huge pages, since faulting in small
 * ones costs more than filling them. Free it with the same size. */
void *tfckpt_pages_alloc(size_t size);

/* Below a huge page, it takes memory from malloc too. */
void tfckpt_pages_free(void *pages, size_t size);

/* malloc, but in huge pages from that size up. */
void *tfckpt_heap_alloc(size_t size);

/* Asks for huge pages under the parts of any large allocation that can have them. */
void tfckpt_pages_advise(void *memory, size_t size);

/* Asks that a reserved range of a file, open for reading too, be cached in huge pages. */
void tfckpt_file_advise_pages(int fd, uint64_t offset, uint64_t size);

/* Loads a shared library for good, or returns NULL. If the process has a global `rival` symbol
 * already, the library's own dependencies are bound ahead of the global ones. */
void *tfckpt_library_open(const char *name, const char *rival);

/* These return 0, or -1 and set errno. */

/* Reserves disk space. A file system that cannot is no error; a full one is. */
int tfckpt_file_preallocate(int fd, uint64_t size);
/* Starts writing the file's dirty pages to disk without waiting, so that fsync has less to do. */
int tfckpt_file_start_writeback(int fd);
/* Swaps two names in one step. */
int tfckpt_rename_exchange(const char *a, const char *b);

#endif
