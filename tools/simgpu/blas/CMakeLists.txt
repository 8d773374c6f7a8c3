# Every release is linked from the same objects, which ask at run time which release they are in.
add_library(simgpu_blas_shared STATIC library.cpp device.cpp product.cpp types.cpp)
add_library(simgpu_blas_cublas OBJECT handle.cpp gemm.cpp vectors.cpp)
add_library(simgpu_blas_cublasLt OBJECT descriptors.cpp matmul.cpp matmul_rules.cpp partner.cpp)
foreach(library cublas cublasLt)
  string(TOLOWER ${library} table)
  simgpu_unsimulated_rows(${table} 13 ${library}/unsimulated.inc)
  add_library(simgpu_blas_rest_of_${library} OBJECT unsimulated.cpp)
  target_include_directories(simgpu_blas_rest_of_${library} PRIVATE
    "${CMAKE_CURRENT_BINARY_DIR}/${library}")
endforeach()
foreach(target simgpu_blas_shared simgpu_blas_cublas simgpu_blas_cublasLt simgpu_blas_rest_of_cublas
    simgpu_blas_rest_of_cublasLt)
  target_link_libraries(${target} PUBLIC simgpu_machine simgpu_interp)
  target_compile_options(${target} PRIVATE -O0)
  gpushim_source(${target})
endforeach()
set_source_files_properties(product.cpp PROPERTIES COMPILE_OPTIONS -O2)

# The exports that a version lacks, as lines of a version script.
function(simgpu_cublas_lacks version output)
  set(names "")
  if(version VERSION_LESS 11)
    list(APPEND names cublasSetWorkspace_v2 cublasLtMatmulDescInit_internal
      cublasLtMatrixLayoutInit_internal cublasLtMatmulPreferenceInit_internal)
  endif()
  if(version VERSION_LESS 11.5)
    list(APPEND names cublasGetStatusName cublasGetStatusString cublasLtGetStatusName
      cublasLtGetStatusString)
  endif()
  if(version VERSION_LESS 12)
    foreach(name Sgemm_v2 Dgemm_v2 Hgemm SgemmEx GemmEx GemmBatchedEx GemmStridedBatchedEx)
      list(APPEND names cublas${name}_64)
    endforeach()
    foreach(type S D H)
      list(APPEND names cublas${type}gemmBatched_64 cublas${type}gemmStridedBatched_64)
    endforeach()
  endif()
  list(APPEND names "*")
  set(${output} "${names};" PARENT_SCOPE)
endfunction()

# Makes sim/cublas-NAME, with the files, links, sonames and symbol versions of NVIDIA's VERSION.
function(simgpu_cublas name version)
  string(REPLACE "." ";" numbers ${version})
  list(GET numbers 0 major)
  list(JOIN numbers ", " numbers)
  set(release "${CMAKE_CURRENT_BINARY_DIR}/release-${name}.c")
  file(CONFIGURE OUTPUT "${release}" CONTENT "const int simgpu_cublas_release[] = {${numbers}};\n")
  simgpu_cublas_lacks(${version} hidden)
  foreach(library cublasLt cublas)
    set(target simgpu_${library}-${name})
    set(exports "${CMAKE_CURRENT_BINARY_DIR}/${library}-${name}.map")
    file(CONFIGURE OUTPUT "${exports}"
      CONTENT "lib${library}.so.${major} { global: cublas*; local: ${hidden} };\n")
    add_library(${target} SHARED "${release}")
    target_link_libraries(${target} PRIVATE simgpu_blas_${library} simgpu_blas_shared
      ${CMAKE_DL_LIBS} Threads::Threads)
    if(major GREATER_EQUAL 12)
      target_link_libraries(${target} PRIVATE simgpu_blas_rest_of_${library})
    endif()
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc -s
      "LINKER:-Bsymbolic,-z,defs,--version-script=${exports}")
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${library} VERSION ${version}
      SOVERSION ${major} LIBRARY_OUTPUT_DIRECTORY "${SIMGPU_OUTPUT}/cublas-${name}"
      LINK_DEPENDS "${exports}" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  endforeach()
  target_link_libraries(simgpu_cublas-${name} PRIVATE simgpu_cublasLt-${name})
  add_dependencies(simgpu_blas simgpu_cublas-${name})
endfunction()

add_custom_target(simgpu_blas)
simgpu_cublas(10 10.2.2.89)
simgpu_cublas(11.2 11.4.1.1043)
simgpu_cublas(11 11.11.3.6)
simgpu_cublas(12.8 12.8.4.1)
simgpu_cublas(12 12.9.2.10)
simgpu_cublas(13 13.1.0.3)
simgpu_cublas(13.11 13.11.0.59)
