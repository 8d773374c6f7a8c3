gpushim_layer(base)
set_source_files_properties(release.cpp PROPERTIES
  COMPILE_DEFINITIONS GPUSHIM_RELEASE="${PROJECT_VERSION}")
