# Builds pylibCZIrw on Debian's libraries, where it would otherwise clone and compile its own.
foreach(library LIBCURL EIGEN3 ZSTD)
  set(LIBCZI_BUILD_PREFER_EXTERNALPACKAGE_${library} ON CACHE BOOL "" FORCE)
endforeach()
# Without it, Debian's static zstd cannot be linked into a shared module.
set(CMAKE_MODULE_LINKER_FLAGS_INIT -Wl,-Bsymbolic)
