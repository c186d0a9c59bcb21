/* The four functions of cuBLAS that lib-gemm calls, as its reference describes them: column-major,
 * with no reading of C when beta is 0. They work at once, as every test's copies have finished. */
enum { SUCCESS, INVALID_VALUE = 7 };

int cublas_products;

int cublasCreate_v2(void **handle) {
    *handle = &cublas_products;
    return SUCCESS;
}

int cublasDestroy_v2(void *handle) { return handle ? SUCCESS : INVALID_VALUE; }

int cublasSetStream_v2(void *handle, void *stream) {
    return handle && stream ? SUCCESS : INVALID_VALUE;
}

int cublasSgemmStridedBatched(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                              const float *alpha, const float *a, int lda, long long a_stride,
                              const float *b, int ldb, long long b_stride, const float *beta,
                              float *c, int ldc, long long c_stride, int batch) {
    if (!handle || lda < (transpose_a ? k : m) || ldb < (transpose_b ? n : k) || ldc < m)
        return INVALID_VALUE;
    for (; batch > 0; batch--, a += a_stride, b += b_stride, c += c_stride)
        for (int i = 0; i < m; i++)
            for (int j = 0; j < n; j++) {
                float sum = 0, *to = &c[i + j * ldc];
                for (int l = 0; l < k; l++)
                    sum += a[transpose_a ? l + i * lda : i + l * lda] *
                           b[transpose_b ? j + l * ldb : l + j * ldb];
                *to = *alpha * sum + (*beta == 0 ? 0 : *beta * *to);
            }
    cublas_products++;
    return SUCCESS;
}
