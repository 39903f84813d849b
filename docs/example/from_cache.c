/* Runs blur.yaml from the cache that `kgen tune` filled, in C.
 *
 *   from_cache [emulator]
 */
#include <kgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 3, COUNT = BATCH * 8 * 16 * 16 };
static float host[COUNT];

static void check(kgen_status status) {
  if (status == KGEN_OK) return;
  fprintf(stderr, "%s: %s\n", kgen_status_name(status), kgen_last_error());
  exit(1);
}

/* Device memory for the tensor, filled with one value. */
static kgen_tensor filled(const kgen_device* device, const kgen_tensor_info* info, float value) {
  kgen_tensor tensor = {
      .struct_size = sizeof tensor, .name = info->name, .rank = info->rank, .shape = info->shape};
  for (int i = 0; i < COUNT; ++i) host[i] = value;
  check(kgen_memory_allocate(device, info->bytes, &tensor.data));
  check(kgen_memory_upload(device, tensor.data, host, info->bytes));
  return tensor;
}

int main(int argc, char** argv) {
  kgen_device_options options = {.struct_size = sizeof options};
  if (argc > 1 && strcmp(argv[1], "emulator") == 0) options.kind = KGEN_DEVICE_EMULATOR;
  kgen_device* device;
  check(kgen_device_open(&options, &device));

  const kgen_selector selector = {.struct_size = sizeof selector, .name = "blur"};
  kgen_program* program;
  check(kgen_program_load_cache(device, NULL, &selector, &program));

  kgen_tensor_info filter_info = {.struct_size = sizeof filter_info};
  kgen_tensor_info x_info = {.struct_size = sizeof x_info};
  kgen_tensor_info y_info = {.struct_size = sizeof y_info};
  check(kgen_program_get_tensor(program, KGEN_WEIGHT, 0, BATCH, &filter_info));
  check(kgen_program_get_tensor(program, KGEN_INPUT, 0, BATCH, &x_info));
  check(kgen_program_get_tensor(program, KGEN_OUTPUT, 0, BATCH, &y_info));

  const kgen_tensor filter = filled(device, &filter_info, 0.125f);
  kgen_weights* weights;
  check(kgen_weights_create(program, &filter, 1, NULL, &weights));
  kgen_memory_free(device, filter.data);

  const kgen_tensor x = filled(device, &x_info, 1.0f);
  const kgen_tensor y = filled(device, &y_info, 0.0f);
  kgen_launch_args args = {
      .struct_size = sizeof args, .inputs = &x, .input_count = 1, .outputs = &y, .output_count = 1};
  check(kgen_program_get_workspace(program, BATCH, &args.workspace_bytes));
  check(kgen_memory_allocate(device, args.workspace_bytes, &args.workspace));
  check(kgen_launch(program, weights, &args));

  check(kgen_memory_download(device, host, y.data, y_info.bytes));
  printf("%s [%d, 8, 16, 16]: corner %g, middle %g\n", y.name, (int)y.shape[0], host[COUNT - 1],
         host[8 * 16 + 8]);

  kgen_memory_free(device, x.data);
  kgen_memory_free(device, y.data);
  kgen_memory_free(device, args.workspace);
  kgen_weights_free(weights);
  kgen_program_free(program);
  kgen_device_free(device);
  return 0;
}
