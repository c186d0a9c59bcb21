/* Runs a map's steps. The common instructions work in registers, and the others call their loops.
 * The package is built without jump tables, since some processors never predict those. */
#define COMMON_INSTRUCTIONS(X)                                                                     \
    X(add, 2, a + b)                                                                               \
    X(subtract, 2, a - b)                                                                          \
    X(multiply, 2, a *b)                                                                           \
    X(divide, 2, a / b)                                                                            \
    X(multiply_add, 3, a *b + c)                                                                   \
    X(maximum, 2, highest(a, b))                                                                   \
    X(minimum, 2, lowest(a, b))                                                                    \
    X(exp, 1, exponential(a))                                                                      \
    X(sigmoid, 1, 1 / (1 + exponential(-a)))                                                       \
    X(erf, 1, error_function(a))                                                                   \
    X(tanh, 1, hyperbolic_tangent(a))                                                              \
    X(less, 2, (a < b) & 1)                                                                        \
    X(equal, 2, (a == b) & 1)                                                                      \
    X(select, 3, choose((Mask)a == 0, c, b))                                                       \
    X(int_equal, 2, ((Mask)a == (Mask)b) & 1)                                                      \
    X(int_minimum, 2, choose((Mask)a < (Mask)b, a, b))

static bool works_in_registers(Code code) {
#define IS_IT(name, ...) code == CODE_##name ||
    return COMMON_INSTRUCTIONS(IS_IT) false;
}

INLINE float *chunk_of(const Slot *slots, int slot, ptrdiff_t at) {
    return &slots[slot].words[at & slots[slot].mask].real;
}

INLINE void call_loop(const Step *step, const Slot *slots, ptrdiff_t at, int words) {
    NAME.loops[step->code](
        words, chunk_of(slots, step->result, at), chunk_of(slots, step->operands[0], at),
        chunk_of(slots, step->operands[1], at), chunk_of(slots, step->operands[2], at));
}

#define REST(name, arity, expression)                                                              \
    case CODE_##name:                                                                              \
        for (int done = 0; done < words; done += LANES) {                                          \
            Vector a = load_some(from[0] + done, words - done),                                    \
                   b = arity > 1 ? load_some(from[1] + done, words - done) : a,                    \
                   c = arity > 2 ? load_some(from[2] + done, words - done) : b;                    \
            store_some(to + done, ((void)c, (Vector)(expression)), words - done);                  \
        }                                                                                          \
        break;

/* For what is left after the last whole chunk, every step loads and stores. */
INLINE void run_rest(const Step *step, const Slot *slots, ptrdiff_t at, int words) {
    float *from[3], *to = chunk_of(slots, step->result, at);
    UNROLL for (int n = 0; n < 3; n++) from[n] = chunk_of(slots, step->operands[n], at);
    switch (step->code) {
        COMMON_INSTRUCTIONS(REST)
    default:
        call_loop(step, slots, at, words);
    }
}

#define EACH_VECTOR UNROLL for (int i = 0; i < CHUNK_VECTORS; i++)
#define OPERAND(number, held) (number == held ? latest[i] : load(from[number] + i * LANES))
#define HOLDING(held, name, arity, expression)                                                     \
    case CODE_##name * 3 + held:                                                                   \
        UNROLL for (int n = 0; n < arity; n++) from[n] = chunk_of(slots, step->operands[n], at);   \
        EACH_VECTOR {                                                                              \
            Vector a = OPERAND(0, held), b = arity > 1 ? OPERAND(1, held) : a,                     \
                   c = arity > 2 ? OPERAND(2, held) : b;                                           \
            latest[i] = ((void)c, (Vector)(expression));                                           \
        }                                                                                          \
        break;
#define CASES_1(...) HOLDING(0, __VA_ARGS__)
#define CASES_2(...) CASES_1(__VA_ARGS__) HOLDING(1, __VA_ARGS__)
#define CASES_3(...) CASES_2(__VA_ARGS__) HOLDING(2, __VA_ARGS__)
#define CASES(name, arity, expression) CASES_##arity(name, arity, expression)

TARGET static void run_steps(const Program *program, const Slot *slots, int words) {
    enum { CHUNK_WORDS = CHUNK_VECTORS * LANES, WORDS_AHEAD = 512 };
    const Step *steps = program->steps, *end = steps + program->step_count;
    ptrdiff_t at = 0;
    Vector latest[CHUNK_VECTORS] = {0};
    for (; at + CHUNK_WORDS <= words; at += CHUNK_WORDS) {
        for (int stream = 0; stream < program->stream_count; stream++)
            prefetch(slots[program->streams[stream]].words, at + WORDS_AHEAD, CHUNK_WORDS);
        for (const Step *step = steps; step < end; step++) {
            float *from[3];
            if (step->loads) {
                from[0] = chunk_of(slots, step->operands[step->held], at);
                EACH_VECTOR latest[i] = load(from[0] + i * LANES);
            }
            switch (step->code * 3 + step->held) {
                COMMON_INSTRUCTIONS(CASES)
            default:
                call_loop(step, slots, at, CHUNK_WORDS);
                EACH_VECTOR latest[i] = load(chunk_of(slots, step->result, at) + i * LANES);
                continue;
            }
            if (step->stores) {
                float *to = chunk_of(slots, step->result, at);
                EACH_VECTOR store(to + i * LANES, latest[i]);
            }
        }
    }
    for (const Step *step = steps; at < words && step < end; step++)
        run_rest(step, slots, at, words - (int)at);
}
