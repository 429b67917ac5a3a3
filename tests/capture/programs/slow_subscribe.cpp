// Preloaded, it stretches the moment in which cuptiSubscribe makes its table of callbacks, a word for each.
#include <unistd.h>

#include <cstddef>

extern "C" void* __libc_calloc(size_t count, size_t size);

extern "C" void* calloc(size_t count, size_t size) {
  if (size == 4 && count > 1000 && count < 2000) usleep(30'000);
  return __libc_calloc(count, size);
}
