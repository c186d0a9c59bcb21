#include "matrix.h"

long sum(const std::vector<int> &cells, long n) {
    long total = 0;
    for (long row = 0; row < n; row++)
        for (long column = 0; column < n; column++)
            total += cells[row * n + column];
    return total;
}

long trace(const std::vector<int> &cells, long n) {
    long total = 0;
    for (long i = 0; i < n; i++)
        total += cells[i * (n + 1)];
    return total;
}
