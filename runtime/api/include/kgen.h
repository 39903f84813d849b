/* libkgen: loads the programs that `kgen` has tuned, and launches them. C99, with no CUDA header.
 *
 * A device is a CUDA context. A program is loaded on a device. A weight set is made for a program,
 * and a launch takes one of each.
 *
 * Errors     A call that can fail returns a status, and leaves a message for kgen_last_error. It
 *            then sets the handle that it was to make to null. Nothing is thrown or printed, and
 *            the process is never ended.
 * Ownership  The library keeps no pointer to what it is given. Each handle is freed once, in any
 *            order: it keeps alive what it was made from. Freeing null does nothing.
 * Threads    Any thread may use any handle, and many may do so at once, except while that handle is
 *            being freed or updated. A call leaves the thread's current CUDA context as it was.
 * Growth     Zero a struct, and set its `struct_size` to its sizeof. Zero is every member's
 * default. Later releases only add functions, constants, and members at a struct's end. An older
 *            library refuses a struct in which a member that it does not know is not zero.
 */
#ifndef KGEN_H
#define KGEN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KGEN_API __attribute__((visibility("default")))

/* CUcontext points to the first. CUstream and cudaStream_t point to the second. */
struct CUctx_st;
struct CUstream_st;

typedef struct kgen_device kgen_device;
typedef struct kgen_program kgen_program;
typedef struct kgen_weights kgen_weights;

/* The library's release, such as "0.1.0". */
KGEN_API const char* kgen_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t kgen_status;
enum {
  KGEN_OK = 0,
  KGEN_ERROR_INVALID_ARGUMENT = 1,   /* such as a wrong name, shape, alignment or overlap */
  KGEN_ERROR_UNSUPPORTED_TENSOR = 2, /* a tensor is not contiguous fp32 */
  KGEN_ERROR_FILE = 3,               /* a file cannot be read, or lacks a weight */
  KGEN_ERROR_DAMAGED_FILE = 4,       /* a program file is cut short, altered, or not one */
  KGEN_ERROR_NEWER_FORMAT = 5,       /* a later release wrote it */
  KGEN_ERROR_NOT_FOUND = 6,          /* no program fits the selector */
  KGEN_ERROR_AMBIGUOUS = 7,          /* several do */
  KGEN_ERROR_WRONG_GPU = 8,          /* those that do are for other architectures */
  KGEN_ERROR_OLD_DRIVER = 9,         /* or need a newer driver */
  KGEN_ERROR_DEVICE = 10,            /* there is no such device, or its driver failed */
  KGEN_ERROR_OUT_OF_MEMORY = 11,     /* on the device or the host */
  KGEN_ERROR_KERNEL = 12,            /* a kernel was refused, or has faulted */
  KGEN_ERROR_INTERNAL = 13           /* a bug in kgen */
};

/* The constant's name, such as "KGEN_ERROR_FILE". Never null. */
KGEN_API const char* kgen_status_name(kgen_status status);

/* What went wrong in this thread's latest failed call, and what to do about it. Never null, and
 * valid until another call fails on this thread. */
KGEN_API const char* kgen_last_error(void);

/* ---- Devices --------------------------------------------------------------------------------- */

typedef int32_t kgen_device_kind;
enum {
  KGEN_DEVICE_GPU = 0,     /* through libcuda.so.1, or the library that $KGEN_DRIVER names */
  KGEN_DEVICE_EMULATOR = 1 /* libkgen_emulator.so, beside this library: slow, and for tests */
};

typedef struct kgen_device_options {
  size_t struct_size;
  kgen_device_kind kind;
  /* Whose primary context to use: the one that the CUDA runtime and PyTorch use. */
  int32_t ordinal;
  /* Or a context of the caller's, which must outlive every handle made from the device. */
  struct CUctx_st* context;
} kgen_device_options;

/* Null options mean GPU 0. */
KGEN_API kgen_status kgen_device_open(const kgen_device_options* options, kgen_device** device);
KGEN_API void kgen_device_free(kgen_device* device);

/* Device memory, for callers that have no CUDA of their own and for the emulator. It is aligned to
 * 256 bytes, null for 0 bytes, and must be freed before the device is. Freeing and copying first
 * wait for all the work of the device, so a copy also reports an earlier kernel's fault. */
KGEN_API kgen_status kgen_memory_allocate(const kgen_device* device, size_t bytes, void** memory);
KGEN_API void kgen_memory_free(const kgen_device* device, void* memory);
KGEN_API kgen_status kgen_memory_upload(const kgen_device* device, void* to_device,
                                        const void* from_host, size_t bytes);
KGEN_API kgen_status kgen_memory_download(const kgen_device* device, void* to_host,
                                          const void* from_device, size_t bytes);

/* ---- Programs -------------------------------------------------------------------------------- */

enum {
  /* From the cache, also take a program that has never run on a GPU. */
  KGEN_SELECT_ESTIMATED = 1
};

/* Which of the programs in a file or a cache to load. What is left null or zero matches any, and so
 * does a null selector. The device chooses among architectures. */
typedef struct kgen_selector {
  size_t struct_size;
  const char* name;      /* the spec's */
  const char* precision; /* "tf32" or "fp32" */
  int64_t tuned_batch;
  uint64_t flags;
} kgen_selector;

/* Nothing is compiled. A program is code: load only those that you trust. */
KGEN_API kgen_status kgen_program_load_file(const kgen_device* device, const char* path,
                                            const kgen_selector* selector, kgen_program** program);
KGEN_API kgen_status kgen_program_load_memory(const kgen_device* device, const void* data,
                                              size_t bytes, const kgen_selector* selector,
                                              kgen_program** program);
/* The selector must have a name. A null directory means the one that `kgen tune` uses. */
KGEN_API kgen_status kgen_program_load_cache(const kgen_device* device, const char* directory,
                                             const kgen_selector* selector, kgen_program** program);
/* Waits for the device first, so launches may still be queued. */
KGEN_API void kgen_program_free(kgen_program* program);

/* The strings of the next two structs live as long as the program's handle. */
typedef struct kgen_program_info {
  size_t struct_size;
  const char* name;
  const char* architecture; /* such as "sm_90a" */
  const char* precision;
  /* The batch is the first size of the first input. */
  int64_t tuned_batch;
  int64_t min_batch;
  int64_t max_batch;
  size_t input_count;
  size_t weight_count;
  size_t output_count;
  size_t kernel_count; /* that one launch queues */
} kgen_program_info;

typedef int32_t kgen_role;
enum { KGEN_INPUT = 0, KGEN_WEIGHT = 1, KGEN_OUTPUT = 2 };

/* Programs take KGEN_FLOAT32 alone. The others let a caller say what it has, and be refused. */
typedef int32_t kgen_dtype;
enum { KGEN_FLOAT32 = 0, KGEN_FLOAT16 = 1, KGEN_BFLOAT16 = 2, KGEN_FLOAT64 = 3 };

enum { KGEN_MAX_RANK = 8, KGEN_WORKSPACE_ALIGNMENT = 256 };

typedef struct kgen_tensor_info {
  size_t struct_size;
  const char* name;
  kgen_dtype dtype;
  int32_t rank;
  int64_t shape[KGEN_MAX_RANK];
  int64_t strides[KGEN_MAX_RANK]; /* in elements */
  int64_t batch_axis;             /* whose size grows in step with the batch, or -1 */
  size_t bytes;
  size_t alignment_bytes;
} kgen_tensor_info;

KGEN_API kgen_status kgen_program_get_info(const kgen_program* program, kgen_program_info* info);
/* These two answer for a launch of this batch. 0 stands for the tuned one. */
KGEN_API kgen_status kgen_program_get_tensor(const kgen_program* program, kgen_role role,
                                             size_t index, int64_t batch, kgen_tensor_info* info);
KGEN_API kgen_status kgen_program_get_workspace(const kgen_program* program, int64_t batch,
                                                size_t* bytes);

/* ---- Weights --------------------------------------------------------------------------------- */

/* A tensor of the caller's. In an array they may come in any order. */
typedef struct kgen_tensor {
  size_t struct_size;
  const char* name;
  void* data; /* on the device */
  kgen_dtype dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides; /* in elements; null means contiguous */
} kgen_tensor;

/* Copies the tensors into the form that the kernels read, after the work queued on `stream`, and
 * waits. The set is then ready on every stream, and the tensors are no longer needed. Those that
 * the program does not name are ignored. A program without weights takes an empty set. */
KGEN_API kgen_status kgen_weights_create(const kgen_program* program, const kgen_tensor* tensors,
                                         size_t count, struct CUstream_st* stream,
                                         kgen_weights** weights);
/* The same from a .safetensors file, such as a saved state_dict, of any floating-point type. */
KGEN_API kgen_status kgen_weights_load_file(const kgen_program* program, const char* path,
                                            kgen_weights** weights);
/* Queues the copying of new values into the set. Like a launch it neither allocates nor waits, and
 * the tensors must stay until the stream has passed it. Graphs that captured a launch see the new
 * values. The caller orders it with the set's launches on other streams. */
KGEN_API kgen_status kgen_weights_update(kgen_weights* weights, const kgen_tensor* tensors,
                                         size_t count, struct CUstream_st* stream);
/* Waits for the device first, so launches may still be queued. */
KGEN_API void kgen_weights_free(kgen_weights* weights);

/* ---- Launching ------------------------------------------------------------------------------- */

/* Inputs may overlap one another. Outputs and the workspace may overlap nothing, not even those of
 * a launch that runs beside this one, and their old content does not matter. The device memory must
 * stay until the stream has passed the launch. */
typedef struct kgen_launch_args {
  size_t struct_size;
  const kgen_tensor* inputs;
  size_t input_count;
  const kgen_tensor* outputs;
  size_t output_count;
  void* workspace; /* at a multiple of KGEN_WORKSPACE_ALIGNMENT; may be null if none is needed */
  size_t workspace_bytes;
  struct CUstream_st* stream; /* of the device's context; null is the legacy default stream */
} kgen_launch_args;

/* Queues the program's kernels, for the batch that the inputs have. It never compiles, allocates or
 * synchronises, so a CUDA graph can capture it. If an argument is wrong, nothing is queued. */
KGEN_API kgen_status kgen_launch(const kgen_program* program, const kgen_weights* weights,
                                 const kgen_launch_args* args);

#ifdef __cplusplus
}
#endif

#endif /* KGEN_H */
