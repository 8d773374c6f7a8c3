# The product once more for each sanitizer, beside the ordinary build, whose simulator and test
# objects it shares. The target `sanitized` makes libgpushim-KIND.so, gpushim-KIND and a copy of
# each unit test program. docs/internals/testing.md says how the tests use them.
# The check of vptr needs a pipe, and so cries wolf when no descriptor is free.
set(address_flags -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
set(thread_flags -fsanitize=thread)
add_custom_target(sanitized)

# UBSan's checks of each pointer double the time to compile, so they are kept to the layers that
# read raw memory. Elsewhere ASan or a crash shows the same faults.
set(reads_raw_memory "^gpushim_(base|api|real|image|preload)$")

# CI has no time for the tests with the label `exhaustive`. Under TSan those are the ones that run
# the product in one thread, and under ASan those whose time goes to the interpreter or a compiler.
string(JOIN "|" threaded
  "(pack|cache|toolchain|methods)_tests" blas/test_limits "e2e/test_(capability|lower_version)" blas/test_contexts
  "gpushim/test_(cache|prepare)" "hook/test_(dlopen|imports|loader)" libraries/test_products
  "production/test_(all_calls|faults|late_errors|small_stacks)")
string(JOIN "|" mostly_outside
  lowering_tests ptx/kernels/ "blas/kernels/test_(kernels|paths)" methods/test_sibling corpus/test_corpus
  toolchain/test_standby e2e/test_demo blas/test_simulator test_gpu_checks)

function(gpushim_label_sanitized kind name)
  set(labels sanitized)
  if((kind STREQUAL "thread" AND NOT name MATCHES "${threaded}") OR name MATCHES "${mostly_outside}")
    list(APPEND labels exhaustive)
  endif()
  set_tests_properties(${kind}/${name} PROPERTIES LABELS "${labels}" TIMEOUT 900)
endfunction()

function(gpushim_instrumented_objects target kind)
  set(copy ${target}_${kind}_objects)
  get_target_property(sources ${target} SOURCES)
  add_library(${copy} OBJECT EXCLUDE_FROM_ALL)
  foreach(source IN LISTS sources)
    target_sources(${copy} PRIVATE "${source}")
    foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS GENERATED OBJECT_DEPENDS)
      get_source_file_property(value "${source}" TARGET_DIRECTORY ${target} ${property})
      if(value)
        set_source_files_properties("${source}" PROPERTIES ${property} "${value}")
      endif()
    endforeach()
  endforeach()
  target_include_directories(${copy} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  target_compile_definitions(${copy} PRIVATE $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  target_compile_options(${copy} PRIVATE ${${kind}_flags} -Og -g1 -w)
  if(NOT target MATCHES "${reads_raw_memory}")
    target_compile_options(${copy} PRIVATE -fno-sanitize=null,alignment,object-size,pointer-overflow)
  endif()
  set_target_properties(${copy} PROPERTIES CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF
    UNITY_BUILD ON)
  add_dependencies(${copy} ${target})
endfunction()

# The instrumented layers come first, so the linker takes nothing from the ordinary ones.
function(gpushim_link_instrumented copy target kind)
  target_link_libraries(${copy} PRIVATE gpushim_${kind} $<TARGET_PROPERTY:${target},LINK_LIBRARIES>)
  target_link_options(${copy} PRIVATE ${${kind}_flags} $<TARGET_PROPERTY:${target},LINK_OPTIONS>)
  set_target_properties(${copy} PROPERTIES EXCLUDE_FROM_ALL ON LINKER_LANGUAGE CXX
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  add_dependencies(sanitized ${copy})
endfunction()

get_property(layers GLOBAL PROPERTY GPUSHIM_LAYERS)
get_property(unit_tests GLOBAL PROPERTY GPUSHIM_UNIT_TESTS)
get_property(program_tests GLOBAL PROPERTY GPUSHIM_PROGRAM_TESTS)
foreach(kind address thread)
  add_library(gpushim_${kind} STATIC EXCLUDE_FROM_ALL)
  foreach(layer IN LISTS layers)
    gpushim_instrumented_objects(${layer} ${kind})
    target_sources(gpushim_${kind} PRIVATE $<TARGET_OBJECTS:${layer}_${kind}_objects>)
  endforeach()

  gpushim_instrumented_objects(gpushim_preload ${kind})
  add_library(gpushim_preload_${kind} SHARED $<TARGET_OBJECTS:gpushim_preload_${kind}_objects>)
  gpushim_link_instrumented(gpushim_preload_${kind} gpushim_preload ${kind})
  gpushim_instrumented_objects(gpushim ${kind})
  add_executable(gpushim-${kind} $<TARGET_OBJECTS:gpushim_${kind}_objects>)
  gpushim_link_instrumented(gpushim-${kind} gpushim ${kind})
  set_target_properties(gpushim_preload_${kind} PROPERTIES OUTPUT_NAME gpushim-${kind})

  foreach(tests IN LISTS unit_tests)
    # The rewriter starts no thread and shares nothing, and its tests are long.
    if(kind STREQUAL "thread" AND tests MATCHES "^(ptx|lowering)_")
      continue()
    endif()
    add_executable(${tests}-${kind} $<TARGET_OBJECTS:${tests}>)
    gpushim_link_instrumented(${tests}-${kind} ${tests} ${kind})
    set_target_properties(${tests}-${kind} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    # Those that only ask ptxas spend their time outside the product.
    add_test(NAME ${kind}/${tests} COMMAND ${tests}-${kind} --gtest_brief=1 --gtest_filter=-*Ptxas*)
    gpushim_label_sanitized(${kind} ${tests})
  endforeach()
  foreach(file IN LISTS program_tests)
    gpushim_program_test("${file}" ${kind})
    file(RELATIVE_PATH name "${PROJECT_SOURCE_DIR}/tests" "${file}")
    gpushim_label_sanitized(${kind} ${name})
  endforeach()
endforeach()
