// Calls one entry of a shared object. Standard input holds words of 64 bits, and the bytes of the arguments.
// Standard output gets the status, the dynamic sizes of the results, and their bytes.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#include <string>
#include <vector>

static int64_t next() {
  int64_t word = 0;
  return fread(&word, 8, 1, stdin) ? word : 0;
}

// The page that follows cannot be touched.
static void* guarded(int64_t bytes) {
  const int64_t page = 65536, whole = (bytes + page - 1) / page * page;
  char* start = (char*)mmap(nullptr, whole + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(start + whole, page, PROT_NONE);
  return start + whole - bytes;
}

int main(int, char** words) {
  void* library = dlopen(words[1], RTLD_NOW);
  if (!library) return fputs(dlerror(), stderr), 1;
  const auto run = (int (*)(void* const*, const int64_t*))dlsym(library, words[2]);
  const auto shapes = (int (*)(const int64_t*, int64_t*))dlsym(library, (words[2] + std::string("_shapes")).c_str());
  std::vector<int64_t> sizes(next());
  for (int64_t& size : sizes) size = next();
  std::vector<void*> buffers(next());
  for (void*& buffer : buffers) {
    const int64_t bytes = next();
    if (int64_t(fread(buffer = guarded(bytes), 1, bytes, stdin)) != bytes) return 1;
  }
  std::vector<int64_t> dynamic(next()), lengths(next());
  int64_t status = shapes(sizes.data(), dynamic.data());
  const int64_t* size = dynamic.data();
  for (int64_t& bytes : lengths) {
    bytes = next();
    for (int64_t count = next(); count > 0; --count) bytes *= status ? 0 : *size++;
    buffers.push_back(guarded(bytes));
  }
  if (!status) status = run(buffers.data(), sizes.data());
  fwrite(&status, 8, 1, stdout);
  fwrite(dynamic.data(), 8, dynamic.size(), stdout);
  for (size_t n = 0; n < lengths.size(); ++n) fwrite(buffers[buffers.size() - lengths.size() + n], 1, lengths[n], stdout);
}
