#pragma once
#include <vector>

// Both take a square matrix with n rows, stored row by row.
long sum(const std::vector<int> &cells, long n);
long trace(const std::vector<int> &cells, long n);
