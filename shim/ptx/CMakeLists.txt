gpushim_layer(ptx gpushim_base)
# The mutation tests put a seam into calls to this file, which the linker must therefore see.
set_source_files_properties(lower/rulebook.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
