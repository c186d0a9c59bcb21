/* Functions of a vector, within 4e-7 of the true value, relatively. The coefficients are minimax
 * fits of that error by Lawson's method. A NaN gives a NaN. */

INLINE Vector between(float low, Vector x, float high) {
    return LOWER(splat(high), HIGHER(splat(low), x));
}

/* The coefficients start with that of the highest power. */
INLINE Vector polynomial(Vector x, const float *coefficients, int count) {
    Vector sum = splat(coefficients[0]);
    UNROLL for (int index = 1; index < count; index++) sum = sum * x + coefficients[index];
    return sum;
}

/* 2^(n-1) * 2e^r with |r| <= ln(2) / 2. Results below the normal floats are 0, as those are slow.
 */
INLINE Vector exponential(Vector x) {
    static const float twice[] = {0.0165806165f, 0.0837959324f, 0.33335273f,
                                  0.999982985f,  1.99999941f,   2};
    const float rounder = 12582912.0f + 126; /* adding it leaves the bits of the exponent last */
    x = between(-87.3f, x, 89);
    const Vector shifted = x * 1.44269504f + rounder, n = shifted - rounder;
    const Vector r = (x - n * 0.693145752f) - n * 1.42860677e-6f;
    return polynomial(r, twice, 6) * (Vector)((Bits)shifted << 23);
}

/* An odd rational function that reaches 1 at `end`, and stays there. */
INLINE Vector saturating(Vector x, float end, const float above[5], const float *below, int count) {
    const Vector square = LOWER(splat(end * end), x * x);
    return between(-1, x * polynomial(square, above, 5) / polynomial(square, below, count), 1);
}

INLINE Vector error_function(Vector x) {
    static const float above[] = {0.00022959437f, 0.00349027384f, 0.0512123033f, 0.18736057f,
                                  1.12837911f};
    static const float below[] = {-1.15079658e-7f,
                                  2.3349583e-5f,
                                  0.00103480287f,
                                  0.0142392842f,
                                  0.111848734f,
                                  0.499376535f,
                                  1};
    return saturating(x, 3.875f, above, below, 7);
}

INLINE Vector hyperbolic_tangent(Vector x) {
    static const float above[] = {1.33546365e-8f, 2.06090608e-5f, 0.0034955868f, 0.133810237f, 1};
    static const float below[] = {7.77654748e-7f, 0.00032856327f, 0.0258769765f, 0.467143387f, 1};
    return saturating(x, 9, above, below, 5);
}
