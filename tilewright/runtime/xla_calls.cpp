// Lets XLA call the entry of a compiled program on its own buffers.

#include <string>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error call(ffi::RemainingArgs arguments, ffi::RemainingRets results, int64_t entry) {
  std::vector<void*> buffers;
  for (size_t n = 0; n < arguments.size(); ++n) buffers.push_back(arguments.get<ffi::AnyBuffer>(n)->untyped_data());
  for (size_t n = 0; n < results.size(); ++n) buffers.push_back((*results.get<ffi::AnyBuffer>(n))->untyped_data());
  const int status = reinterpret_cast<int (*)(void* const*, const int64_t*)>(entry)(buffers.data(), nullptr);
  if (status < 0) return ffi::Error(ffi::ErrorCode::kResourceExhausted, "Tilewright cannot allocate its temporary buffers");
  return status ? ffi::Error::Internal("a Tilewright program failed its check " + std::to_string(status)) : ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(tilewright_call, call,
                              ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<int64_t>("entry"));
