// Modules. All of the PTX is decoded as it loads, so what the emulator lacks is refused at once.
#include <algorithm>
#include <cstring>
#include <fstream>
#include <iterator>

#include "emulator/code/builder.h"
#include "emulator/driver/state.h"
#include "emulator/isa/instruction_set.h"

using namespace kgen::emulator;

CUmod_st::~CUmod_st() {
  for (const auto& [name, allocation] : variables) driver().memory.free(allocation->address);
}

namespace {

void check_target(const ptx::Module& syntax) {
  const int capability = driver().settings().capability;
  require(syntax.arch_specific ? syntax.sm == capability : syntax.sm <= capability,
          CUDA_ERROR_NO_BINARY_FOR_GPU, "PTX for sm_", syntax.sm, syntax.arch_specific ? "a" : "",
          " does not run on a device of compute capability ", capability / 10, ".",
          capability % 10);
}

void place_variables(CUmod_st& module, ModuleContext& context) {
  for (const ptx::Variable& variable : context.syntax.variables) {
    if (variable.space != Space::kGlobal && variable.space != Space::kConst) continue;
    const auto allocation = driver().memory.allocate(variable.bytes, nullptr);
    module.variables.emplace(variable.name, allocation);
    context.global_addresses[variable.name] = allocation->address;
    allocation->mark_written(0, variable.bytes);
    std::byte* next = allocation->pages.data();
    for (const ptx::Operand& value : variable.initializer) {
      if (!value.is_number()) throw ptx::Error{variable.line, "only numbers can be initial values"};
      const uint64_t bits = value.bits_as(variable.type);
      std::memcpy(next, &bits, variable.type.bytes);
      next += variable.type.bytes;
    }
  }
}

CUmodule load(const void* image) {
  require_value(image != nullptr, "the image is null");
  const std::string_view text = static_cast<const char*>(image);
  require(!text.starts_with("\177ELF") && !text.starts_with("\x50\xed\x55\xba"),
          CUDA_ERROR_NO_BINARY_FOR_GPU,
          "the emulator runs PTX, and this is a cubin or a fat binary");
  const auto source = std::make_shared<SourceMap>();
  source->ptx = text;
  const ptx::Module syntax = ptx::parse(source->ptx);
  check_target(syntax);
  source->locations = syntax.locations;
  for (const auto& [index, name] : syntax.files) source->files[index] = name;

  const auto module = std::make_shared<CUmod_st>();
  ModuleContext context{syntax, source, {}, decode_instruction};
  place_variables(*module, context);
  for (const ptx::Function& entry : syntax.functions) {
    if (!entry.is_kernel) continue;
    const auto function = std::make_shared<CUfunc_st>();
    function->kernel = Builder::build(context, entry);
    function->max_dynamic_shared_bytes =
        kDefaultSharedBytes - function->kernel->static_shared_bytes;
    module->functions.emplace(entry.name, function);
  }
  for (const auto& [name, function] : module->functions)
    driver().functions.add(function, current_context());
  return driver().modules.add(module, current_context());
}

template <typename Map>
const auto& find_named(const Map& map, const char* name, const char* noun) {
  require_value(name != nullptr, "the name is null");
  const auto found = map.find(name);
  require(found != map.end(), CUDA_ERROR_NOT_FOUND, "the module has no ", noun, " named ", name);
  return found->second;
}

}  // namespace

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return api_call(Needs::kContext, [&] {
    CUmodule& result = out(module);
    result = load(image);
  });
}

// Of the options, only the logs mean anything here.
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned int num_options,
                            CUjit_option* options, void** values) {
  const CUresult checked = api_call(Needs::kNothing, [&] {
    require_value(num_options == 0 || (options && values), "the options or their values are null");
  });
  if (checked != CUDA_SUCCESS) return checked;
  const CUresult result = cuModuleLoadData(module, image);
  const auto value_of = [&](CUjit_option option) {
    const CUjit_option* found = std::find(options, options + num_options, option);
    return found == options + num_options ? nullptr : &values[found - options];
  };
  // The size option brings the buffer's capacity, and takes back the length of the log.
  const auto write_log = [&](CUjit_option buffer_option, CUjit_option size_option,
                             std::string_view text) {
    void** buffer = value_of(buffer_option);
    void** size = value_of(size_option);
    if (!buffer || !*buffer || !size) return;
    const auto capacity = static_cast<unsigned int>(reinterpret_cast<uintptr_t>(*size));
    if (capacity == 0) return;
    char* log = static_cast<char*>(*buffer);
    const size_t length = text.copy(log, capacity - 1);
    log[length] = '\0';
    *size = reinterpret_cast<void*>(length);
  };
  write_log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
  write_log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            result == CUDA_SUCCESS ? "" : this_thread().last_error.c_str());
  return result;
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return api_call(Needs::kContext, [&] {
    CUmodule& result = out(module);
    require_value(path != nullptr, "the path is null");
    std::ifstream file(path, std::ios::binary);
    file.peek();  // a directory opens, but cannot be read
    require(!file.fail(), CUDA_ERROR_FILE_NOT_FOUND, "cannot read ", path);
    result = load(std::string(std::istreambuf_iterator<char>(file), {}).c_str());
  });
}

CUresult cuModuleUnload(CUmodule handle) {
  return api_call(Needs::kInit, [&] {
    const auto module = driver().modules.find(handle);
    driver().modules.remove(handle);
    for (const auto& [name, function] : module->functions)
      driver().functions.remove(function.get());
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return api_call(Needs::kInit, [&] {
    out(function) = find_named(driver().modules.find(module)->functions, name, "kernel").get();
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return api_call(Needs::kInit, [&] {
    const auto variable = find_named(driver().modules.find(module)->variables, name, "variable");
    if (address) *address = variable->address;
    if (bytes) *bytes = variable->bytes;
  });
}
