// Reads the weights of a model from a safetensors file.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace {

struct Weight {
  const char *name, *dtype, *shape;
  int64_t bytes;
};

// What the file's header says of a weight.
struct Stored {
  char dtype[16], shape[256];
  int64_t offsets[2], checksum;
  bool is_listed, has_checksum;
};

class Json {
 public:
  Json(char* text) : at(text) {}

  bool take(char wanted) {
    at += strspn(at, " \t\r\n");
    return *at == wanted && ++at;
  }

  // Decodes it where it lies. A name in the table of weights is UTF-8.
  const char* string() {
    if (!take('"')) return nullptr;
    char *const start = at, *end = at;
    while (*at != '"') {
      if (!*at) return nullptr;
      if (*at != '\\') {
        *end++ = *at++;
      } else if (at[1] == 'u') {
        if (!code_point(end)) return nullptr;
      } else {
        static const char names[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
        const char* const found = at[1] ? strchr(names, at[1]) : nullptr;
        if (!found) return nullptr;
        *end++ = meanings[found - names], at += 2;
      }
    }
    ++at, *end = 0;
    return start;
  }

  bool number(int64_t& value) {
    at += strspn(at, " \t\r\n");
    const size_t digits = strspn(at, "0123456789");
    value = strtoll(at, nullptr, 10), at += digits;
    return digits > 0 && digits < 19;
  }

  template <class Item> bool sequence(char open, char close, Item item) {
    if (!take(open)) return false;
    if (take(close)) return true;
    do {
      if (!item()) return false;
    } while (take(','));
    return take(close);
  }

  template <class Member> bool object(Member member) {
    return sequence('{', '}', [&] {
      const char* const key = string();
      return key && take(':') && member(key);
    });
  }

 private:
  bool unit(unsigned& value) {
    char digits[5] = {};
    if (at[0] != '\\' || at[1] != 'u' || strspn(at + 2, "0123456789abcdefABCDEF") < 4) return false;
    value = unsigned(strtoul((char*)memcpy(digits, at + 2, 4), nullptr, 16)), at += 6;
    return true;
  }

  bool code_point(char*& end) {
    unsigned code, low;
    if (!unit(code)) return false;
    if (code >> 10 == 0x36) {
      if (!unit(low)) return false;
      code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    const int more = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
    *end++ = char((more ? 0xff80 >> more : 0) | code >> 6 * more);
    for (int left = more; left--;) *end++ = char(0x80 | (code >> 6 * left & 0x3f));
    return true;
  }

  char* at;
};

uint32_t adler32(const unsigned char* data, int64_t size) {
  uint64_t low = 1, high = 0;
  for (int64_t start = 0; start < size; start += 1 << 20, low %= 65521, high %= 65521)
    for (int64_t at = start; at < size && at < start + (1 << 20); ++at) high += low += data[at];
  return uint32_t(high << 16 | low);
}

class Reader {
 public:
  Reader(const Weight* weights, int count, const char* path, char* message, size_t room)
      : weights(weights), count(count), path(path), message(message), room(room) {}
  Reader(const Reader&) = delete;
  ~Reader() {
    if (file) fclose(file);
    free(header), free(stored);
  }

  // One block: the address of each weight, and then their elements.
  void* read() {
    if (!(file = fopen(path, "rb"))) return fail("cannot be opened");
    if (!read_header()) return fail("is damaged, or is no safetensors file");
    int64_t size = count * sizeof(void*) + 64;
    for (int n = 0; n < count; ++n) {
      const Weight& weight = weights[n];
      if (!stored[n].is_listed) return fail("lacks the weight '%s'", weight.name);
      if (strcmp(stored[n].dtype, weight.dtype) || strcmp(stored[n].shape, weight.shape))
        return fail("has '%s' as %s[%s], and the model needs %s[%s]", weight.name, stored[n].dtype,
                    stored[n].shape, weight.dtype, weight.shape);
      size += weight.bytes + 64;
    }
    void** const block = (void**)malloc(size);
    if (!block) return fail("does not fit in memory");
    unsigned char* next = (unsigned char*)(block + count);
    for (int n = 0; n < count; next += weights[n++].bytes) {
      block[n] = next += -uintptr_t(next) & 63;
      if (!read_elements(stored[n], weights[n].bytes, next))
        return free(block), fail("is damaged or cut short in the weight '%s'", weights[n].name);
    }
    return block;
  }

 private:
  template <class... Texts> void* fail(const char* format, Texts... texts) {
    const int used = room ? snprintf(message, room, "'%s' ", path) : 0;
    if (used >= 0 && size_t(used) < room) snprintf(message + used, room - used, format, texts..., "");
    return nullptr;
  }

  Stored* named(const char* name) {
    for (int n = 0; n < count; ++n)
      if (!strcmp(weights[n].name, name)) return stored + n;
    return &(unused = {});
  }

  bool read_header() {
    unsigned char bytes[8];
    if (fread(bytes, 1, 8, file) != 8) return false;
    for (int n = 8; n--;) length = length << 8 | bytes[n];
    if (length > 100000000 || !(header = (char*)calloc(length + 1, 1))) return false;
    if (!(stored = (Stored*)calloc(count + 1, sizeof(Stored))) || fread(header, 1, length, file) != length)
      return false;
    Json json(header);
    return json.object([&](const char* name) {
      return strcmp(name, "__metadata__") ? read_entry(json, *named(name)) : read_metadata(json);
    });
  }

  bool read_metadata(Json& json) {
    return json.object([&](const char* key) {
      const char* const value = json.string();
      if (value && !strncmp(key, "adler32:", 8))
        named(key + 8)->has_checksum = true, named(key + 8)->checksum = strtoll(value, nullptr, 10);
      return value != nullptr;
    });
  }

  static bool read_entry(Json& json, Stored& entry) {
    entry.is_listed = true;
    return json.object([&](const char* key) {
      if (!strcmp(key, "dtype")) {
        const char* const dtype = json.string();
        return dtype && snprintf(entry.dtype, sizeof entry.dtype, "%s", dtype) > 0;
      }
      const bool is_shape = !strcmp(key, "shape");
      int place = 0;
      return json.sequence('[', ']', [&] {
        int64_t value;
        if (!json.number(value)) return false;
        const size_t used = strlen(entry.shape);
        if (is_shape) snprintf(entry.shape + used, sizeof entry.shape - used, used ? ", %lld" : "%lld", (long long)value);
        else if (place < 2) entry.offsets[place++] = value;
        return true;
      });
    });
  }

  bool read_elements(const Stored& entry, int64_t bytes, unsigned char* target) {
    return entry.offsets[1] - entry.offsets[0] == bytes && !fseeko(file, 8 + length + entry.offsets[0], SEEK_SET) &&
           fread(target, 1, bytes, file) == size_t(bytes) &&
           (!entry.has_checksum || adler32(target, bytes) == entry.checksum);
  }

  const Weight* const weights;
  const int count;
  const char* const path;
  char* const message;
  const size_t room;
  FILE* file = nullptr;
  uint64_t length = 0;
  char* header = nullptr;
  Stored *stored = nullptr, unused;
};

// Trades the block of stored weights for one of what `prepare` makes of them, whose sizes are `bytes`.
template <int Count>
void* prepared(void* stored, int stored_count, int (*prepare)(void* const*, const int64_t*),
               const int64_t (&bytes)[Count], char* message, size_t room) {
  if (!stored) return nullptr;
  int64_t size = Count * sizeof(void*) + 64;
  for (const int64_t own : bytes) size += own + 64;
  void **const block = (void**)malloc(size), **const buffers = (void**)calloc(stored_count + Count, sizeof(void*));
  int code = -1;
  if (block && buffers) {
    memcpy(buffers, stored, stored_count * sizeof(void*));
    unsigned char* next = (unsigned char*)(block + Count);
    for (int n = 0; n < Count; next += bytes[n++]) buffers[stored_count + n] = block[n] = next += -uintptr_t(next) & 63;
    code = prepare(buffers, nullptr);
  }
  free(stored), free(buffers);
  if (!code) return block;
  if (room) snprintf(message, room, code < 0 ? "the weights do not fit in memory" : "the weights fail check %d", code);
  return free(block), nullptr;
}

}  // namespace
