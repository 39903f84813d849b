/* kgen.h is C99, and built programs hold these numbers. They never change. */
#include <kgen.h>

#define HOLDS(name, condition) typedef char name[(condition) ? 1 : -1]
#define AT(type, member, offset) HOLDS(type##_##member, offsetof(type, member) == (offset))
#define IS(constant, value) HOLDS(constant##_value, (constant) == (value))

AT(kgen_device_options, kind, 8);
AT(kgen_device_options, ordinal, 12);
AT(kgen_device_options, context, 16);
AT(kgen_selector, name, 8);
AT(kgen_selector, precision, 16);
AT(kgen_selector, tuned_batch, 24);
AT(kgen_selector, flags, 32);
AT(kgen_selector, dtype, 40);
AT(kgen_selector, memory_format, 48);
AT(kgen_program_info, tuned_batch, 32);
AT(kgen_program_info, input_count, 56);
AT(kgen_program_info, kernel_count, 80);
AT(kgen_program_info, evidence, 88);
AT(kgen_tensor_info, rank, 20);
AT(kgen_tensor_info, strides, 88);
AT(kgen_tensor_info, alignment_bytes, 168);
AT(kgen_tensor, data, 16);
AT(kgen_tensor, rank, 28);
AT(kgen_tensor, strides, 40);
AT(kgen_launch_args, outputs, 24);
AT(kgen_launch_args, workspace, 40);
AT(kgen_launch_args, stream, 56);

IS(KGEN_ERROR_FILE, 3);
IS(KGEN_ERROR_WRONG_GPU, 8);
IS(KGEN_ERROR_INTERNAL, 13);
IS(KGEN_DEVICE_EMULATOR, 1);
IS(KGEN_SELECT_ESTIMATED, 1);
IS(KGEN_OUTPUT, 2);
IS(KGEN_FLOAT32, 0);
IS(KGEN_FLOAT16, 1);
IS(KGEN_BFLOAT16, 2);
