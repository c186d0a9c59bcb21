cmake_minimum_required(VERSION 3.16)
project(matrix CXX)

add_library(matrix matrix.cc)

find_package(benchmark REQUIRED)
add_executable(matrix_bench matrix_bench.cc)
target_link_libraries(matrix_bench matrix benchmark::benchmark_main)
