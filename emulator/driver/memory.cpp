// Allocations, copies and fills. The asynchronous forms finish before they return, too.
#include <algorithm>
#include <cstring>

#include "emulator/driver/state.h"

using namespace kgen::emulator;

namespace {

struct DeviceBytes {
  std::shared_ptr<Allocation> allocation;
  uint64_t offset;
  uint64_t bytes;

  DeviceBytes(CUdeviceptr address, uint64_t bytes)
      : allocation(driver().memory.near(address)), bytes(bytes) {
    require_value(allocation && allocation->extent().contains(address, bytes), "the ", bytes,
                  " bytes at ", Hex{address}, " are not within one allocation");
    offset = address - allocation->address;
  }

  const std::byte* for_reading() const { return allocation->pages.data() + offset; }
  std::byte* for_writing() const {
    allocation->mark_written(offset, bytes);
    allocation->pages.expect_dense(offset, bytes);
    return allocation->pages.data() + offset;
  }
};

bool is_device_address(CUdeviceptr address) { return address >= kGlobalWindow; }

CUresult copy(CUdeviceptr to, bool to_device, CUdeviceptr from, bool from_device, size_t bytes,
              CUstream stream) {
  return api_call(Needs::kContext, [&] {
    check_stream(stream);
    if (bytes == 0) return;
    const auto on_host = [](CUdeviceptr address) {
      require_value(address && !is_device_address(address), Hex{address}, " is not a host address");
      return reinterpret_cast<std::byte*>(address);
    };
    const auto source = from_device ? std::optional<DeviceBytes>({from, bytes}) : std::nullopt;
    const auto target = to_device ? std::optional<DeviceBytes>({to, bytes}) : std::nullopt;
    const std::byte* data = source ? nullptr : on_host(from);
    enqueue(stream, [=] {
      std::memmove(target ? target->for_writing() : on_host(to),
                   source ? source->for_reading() : data, bytes);
    });
  });
}

template <typename Element>
CUresult fill(CUdeviceptr address, Element value, size_t count, CUstream stream) {
  return api_call(Needs::kContext, [&] {
    check_stream(stream);
    if (count == 0) return;
    require_value(address % sizeof value == 0, Hex{address}, " is not aligned to the value's size");
    require_value(count <= kDeviceMemoryBytes, "the count is larger than the device's memory");
    const DeviceBytes target(address, count * sizeof value);
    enqueue(stream, [=] {
      if (value == 0) {
        target.allocation->mark_written(target.offset, target.bytes);
        target.allocation->pages.clear(target.offset, target.bytes);
      } else {
        std::fill_n(reinterpret_cast<Element*>(target.for_writing()), count, value);
      }
    });
  });
}

CUdeviceptr address_of(const void* host) { return reinterpret_cast<CUdeviceptr>(host); }

}  // namespace

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return api_call(Needs::kContext, [&] {
    check_stream(stream);
    forbid_in_capture("allocate memory");
    require_value(bytes != 0, "cannot allocate 0 bytes");
    CUdeviceptr& result = out(address);
    result = driver().memory.allocate(bytes, current_context())->address;
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return api_call(Needs::kContext, [&] {
    check_stream(stream);
    forbid_in_capture("free memory");
    require_value(!address || driver().memory.free(address), Hex{address},
                  " does not start an allocation");
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return cuMemAllocAsync(address, bytes, nullptr);
}
CUresult cuMemFree(CUdeviceptr address) { return cuMemFreeAsync(address, nullptr); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return api_call(Needs::kContext, [&] {
    out(free) = driver().memory.free_bytes();
    out(total) = kDeviceMemoryBytes;
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return api_call(Needs::kContext, [&] {
    const auto allocation = driver().memory.near(address);
    require(allocation && allocation->extent().contains(address, 1), CUDA_ERROR_NOT_FOUND,
            Hex{address}, " is in no allocation");
    if (base) *base = allocation->address;
    if (bytes) *bytes = allocation->bytes;
  });
}

// Good for copies only: kernels cannot reach host memory.
CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return api_call(Needs::kContext, [&] {
    forbid_in_capture("allocate host memory");
    void*& result = out(pointer);
    const auto pages = std::make_shared<Pages>(bytes);
    result = driver().host_buffers.add({pages, pages->data()}, current_context());
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned int) {
  return cuMemAllocHost(pointer, bytes);
}

CUresult cuMemFreeHost(void* pointer) {
  return api_call(Needs::kContext, [&] {
    forbid_in_capture("free host memory");
    driver().host_buffers.remove(static_cast<std::byte*>(pointer));
  });
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(to, is_device_address(to), from, is_device_address(from), bytes, stream);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(to, true, address_of(from), false, bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(address_of(to), false, from, true, bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(to, true, from, true, bytes, stream);
}
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyAsync(to, from, bytes, nullptr);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return cuMemcpyHtoDAsync(to, from, bytes, nullptr);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyDtoHAsync(to, from, bytes, nullptr);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return cuMemcpyDtoDAsync(to, from, bytes, nullptr);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, value, count, nullptr);
}
CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(to, value, count, nullptr);
}
CUresult cuMemsetD32(CUdeviceptr to, unsigned int value, size_t count) {
  return fill(to, value, count, nullptr);
}
