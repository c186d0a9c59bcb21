#include <benchmark/benchmark.h>

#include "matrix.h"

template <long (*function)(const std::vector<int> &, long)>
static void measure(benchmark::State &state) {
    const long n = state.range(0);
    const std::vector<int> cells(n * n, 1);
    for (auto _ : state)
        benchmark::DoNotOptimize(function(cells, n));
}

BENCHMARK(measure<sum>)->Name("sum")->Arg(100)->Arg(1000);
BENCHMARK(measure<trace>)->Name("trace")->Arg(100);
