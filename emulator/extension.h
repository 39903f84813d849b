/* What libkgen_emulator.so offers beyond the CUDA Driver API. Plain C, and needs no linking.
 *
 * A driver library is the emulator if and only if it exports KGEN_EMULATOR_ENTRY_POINT:
 *
 *   KgenEmulatorEntryPoint entry = (KgenEmulatorEntryPoint)dlsym(lib, KGEN_EMULATOR_ENTRY_POINT);
 *   if (entry) entry()->set("sms", "4");
 *
 * Work runs to completion inside the call that queues it. So cuLaunchKernel itself returns a
 * kernel's fault, and the context stays usable afterwards.
 *
 * Settings belong to the process. Everything else here belongs to the calling thread.
 * Structures only ever grow at their end.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KGEN_EMULATOR_ENTRY_POINT "kgenEmulatorExtension"

/* Settings. Each starts from the environment variable KGEN_EMULATOR_<NAME IN CAPITALS>.
 *
 *   sms         132     the number of SMs that the device reports
 *   capability  9.0     its compute capability: 8.0 or 9.0
 *   checks      1       0 turns off the hazard checks that cost time
 *   hazards             `kind=waive|warn|error`, comma-separated; kinds not named stay as they are
 *   seed        0       not 0: shuffle the order of warps and blocks
 *   perturb     0       not 0: the seed for moving approximate results within their stated error
 *   counters    0       1: count each launch's load on the hardware pipes
 *   threads     0       host threads for a launch; 0 is one for each core
 *   log         0       1: also print reports and refusals on stderr
 *
 * Hazard kinds. All are errors by default but the two marked +, which are warnings. Those
 * marked * are found even with checks=0, and cannot be waived.
 *
 *   shared-race  global-race  launch-race  uninitialized-shared  uninitialized-global
 *   read-before-completion  stage-reuse  proxy-fence  cp-async-proxy-fence+  read-proxy-fence+
 *   wgmma-fence  register-in-flight  transaction-count  ambiguous-phase  pending-at-exit  peer-exit
 *   out-of-bounds*  misaligned*  deadlock*  barrier-misuse*  register-budget*  illegal-operand*
 *   trap*
 */

typedef struct KgenEmulatorReport {
  const char* kind; /* one of the hazard kinds above */
  const char* text; /* several lines: what happened, and both parties with their source lines */
  int is_error;     /* 0 for a warning */
  int ptx_line;     /* of the instruction at which it was found */
} KgenEmulatorReport;

/* Lower bounds on the load that executed instructions put on each pipe of an H100. */
typedef struct KgenEmulatorCounters {
  uint64_t tensor_cycles;        /* of one SM, at 1024 TF32 or 2048 16-bit multiply-adds each */
  uint64_t shared_wavefronts;    /* 128-byte cycles of shared memory and L1: the next four added */
  uint64_t access_wavefronts;    /*   ld, st, ldmatrix, stmatrix, shfl..., with their conflicts */
  uint64_t operand_wavefronts;   /*   wgmma reading its operands */
  uint64_t copy_wavefronts;      /*   TMA and cp.async landing in, or leaving, shared memory */
  uint64_t global_wavefronts;    /*   global and local accesses: 128-byte lines an instruction */
  uint64_t conflict_wavefronts;  /* the part of access_wavefronts due to bank conflicts */
  uint64_t l2_sectors_read;      /* 32 bytes each */
  uint64_t l2_sectors_written;   /* 32 bytes each */
  uint64_t dram_sectors_read;    /* distinct in the launch; a block's are those it touched first */
  uint64_t dram_sectors_written; /* likewise */
  uint64_t special_results;      /* one a thread; an SM gives 16 a cycle */
  uint64_t issue_slots;          /* warp instructions; an SM issues 4 a cycle */
} KgenEmulatorCounters;

typedef struct KgenEmulatorLaunch {
  const char* kernel;
  uint64_t grid_blocks; /* in the whole grid */
  uint64_t blocks_run;  /* fewer after select_blocks */
  uint32_t block_threads;
  uint32_t shared_bytes;             /* static and dynamic, for one block */
  const KgenEmulatorCounters* total; /* over the blocks that ran */
} KgenEmulatorLaunch;

/* Called on the launching thread, now and then while a long launch runs. Returning other than 0
 * stops the launch, which then fails with CUDA_ERROR_LAUNCH_TIMEOUT. */
typedef int (*KgenEmulatorProgress)(void* user, uint64_t blocks_done, uint64_t blocks);

struct CUfunc_st;

typedef struct KgenEmulator {
  size_t size; /* of this structure, in the library */

  /* Returns 0, or 1 with the reason in last_error. */
  int (*set)(const char* name, const char* value);
  /* The value in the form that `set` takes, or null. Valid until the next call. */
  const char* (*get)(const char* name);

  /* From now on run only these blocks (x + y * grid.x + z * grid.x * grid.y) of each launch;
   * those outside a grid are ignored. The other blocks of their clusters run too, but are left
   * out of all counters. Null restores whole grids. */
  void (*select_blocks)(const uint64_t* blocks, size_t count);
  /* Tells how many registers ptxas gave each thread of a CUfunction, for the launch limits and the
   * setmaxnreg budget. Until told, the emulator assumes the most that the launch bounds allow.
   * Returns 0, or 1 with the reason in last_error. */
  int (*set_register_count)(struct CUfunc_st* function, int registers);
  void (*set_progress)(KgenEmulatorProgress callback, void* user);

  /* Why the latest failing call failed: the refused PTX line, the broken limit, or the text of the
   * error report. Never null. */
  const char* (*last_error)(void);

  /* The reports of the latest launch: its warnings, one for each kind and line, then its error if
   * it had one. Null past the end. Valid until the next launch. */
  const KgenEmulatorReport* (*report)(size_t index);

  /* The launches that succeeded with counters=1 since clear_launches, oldest first, and the
   * counters of each block that ran, in the order of their indices. Null past the end. */
  const KgenEmulatorLaunch* (*launch)(size_t index);
  const KgenEmulatorCounters* (*block_counters)(size_t launch, size_t block);
  void (*clear_launches)(void);

  /* The name of the kernel that a progress callback is being told about. Only for use in one. */
  const char* (*running_kernel)(void);
} KgenEmulator;

typedef const KgenEmulator* (*KgenEmulatorEntryPoint)(void);

#ifdef __cplusplus
}
#endif
