// Reads the arguments of a TVM-FFI call, for the entry that cpu.py writes after each kernel.
#include <tvm/ffi/c_api.h>

static const DLTensor& tensor_of(const TVMFFIAny& argument) {
  if (argument.type_index == kTVMFFIDLTensorPtr) return *static_cast<DLTensor*>(argument.v_ptr);
  return *TVMFFITensorGetDLTensorPtr(argument.v_obj);
}

// Converts to whichever pointer the kernel takes.
struct Address {
  const DLTensor& tensor;
  template <typename Element>
  operator Element*() const {
    return reinterpret_cast<Element*>(static_cast<char*>(tensor.data) + tensor.byte_offset);
  }
};

template <typename Number>
static Number number_of(const TVMFFIAny& argument) {
  if (argument.type_index == kTVMFFIFloat) return static_cast<Number>(argument.v_float64);
  return static_cast<Number>(argument.v_int64);
}
