// The symbols and relocations of a loaded library. Looking a symbol up works before any
// sanitizer's runtime is ready.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <cstdint>
#include <span>

namespace uroce::dropin {

// A sanitizer's strcmp() may not be ready.
inline const char* after_prefix(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

inline bool is_same(const char* text, const char* other) {
  const char* rest = after_prefix(text, other);
  return rest != nullptr && *rest == '\0';
}

/// Null if the address is in none.
inline const link_map* library_at(const void* address) {
  Dl_info unused;
  void* library = nullptr;
  dladdr1(address, &unused, &library, RTLD_DL_LINKMAP);
  return static_cast<const link_map*>(library);
}

/// A loaded library's dynamic section.
class DynamicSection {
 public:
  explicit DynamicSection(const link_map* library) : library_(library) {}
  template <class Function>
  explicit DynamicSection(Function* inside)
      : library_(library_at(reinterpret_cast<void*>(inside))) {}

  /// Null unless the library itself defines `name`.
  void* find(const char* name) const {
    const auto* header = table<uint32_t>(DT_GNU_HASH);
    const uint32_t bucket_count = header[0];
    const uint32_t first_hashed = header[1];
    const uint32_t* buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t* chains = buckets + bucket_count;
    for (uint32_t index = buckets[gnu_hash(name) % bucket_count]; index != 0; ++index) {
      const ElfW(Sym)& symbol = table<ElfW(Sym)>(DT_SYMTAB)[index];
      if (is_same(table<char>(DT_STRTAB) + symbol.st_name, name)) return at(symbol.st_value);
      if ((chains[index - first_hashed] & 1) != 0) break;
    }
    return nullptr;
  }

  /// Calls `visit` with the name of each library that this one needs.
  void for_each_needed(auto visit) const {
    for (const ElfW(Dyn)* entry = library_->l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED) visit(table<char>(DT_STRTAB) + entry->d_un.d_val);
    }
  }

  /// Calls `visit` with the symbol's name and the place of each relocation that has a symbol, in
  /// the table that the two tags describe.
  void for_each_reference(ElfW(Sxword) table_tag, ElfW(Sxword) size_tag, auto visit) const {
    const size_t count = value_of(size_tag) / sizeof(ElfW(Rela));
    if (count == 0) return;
    const auto* names = table<char>(DT_STRTAB);
    const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
    for (const ElfW(Rela) & relocation : std::span(table<ElfW(Rela)>(table_tag), count)) {
      const size_t index = ELF64_R_SYM(relocation.r_info);
      if (index == 0) continue;
      visit(names + symbols[index].st_name, static_cast<void**>(at(relocation.r_offset)));
    }
  }

 private:
  static uint32_t gnu_hash(const char* name) {
    uint32_t hash = 5381;
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<uint8_t>(*name);
    return hash;
  }

  [[nodiscard]] void* at(ElfW(Addr) offset) const {
    return reinterpret_cast<void*>(library_->l_addr + offset);  // NOLINT(*-no-int-to-ptr)
  }

  /// 0 if there is no such entry.
  [[nodiscard]] ElfW(Xword) value_of(ElfW(Sxword) tag) const {
    const ElfW(Dyn)* entry = library_->l_ld;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL) ++entry;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
  }

  /// The loader has turned the dynamic section's offsets into addresses.
  template <class Entry>
  [[nodiscard]] const Entry* table(ElfW(Sxword) tag) const {
    return static_cast<const Entry*>(at(value_of(tag) - library_->l_addr));
  }

  const link_map* library_;
};

}  // namespace uroce::dropin
