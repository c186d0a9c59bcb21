#include "version1_kinds.h"

#include <string.h>

/* Defines the arrays and attributes that depend on an operation's attributes. */
typedef void Setup(Scope *scope, const OldOperation *old);

/* Inputs and outputs are `name:axes`. The axis `*`, or else the first, stands for all that the
 * others leave of the tensor's. `first,second:axes` names its halves. One without axes is left to
 * the setup. */
typedef struct {
    const char *name, *inputs, *outputs, *formula;
    int attributes; /* at most */
    Setup *setup;
    const char *test_formula; /* where testing differs from training */
} OldKind;

static View reshaped(const View *view, const char *axes) {
    axes += *axes == '~';
    const int rank = (int)strlen(axes), wide = (int)strcspn(axes, "*") % rank;
    int shape[MAX_RANK], rest = view_size(view);
    for (int axis = 0; axis < rank; axis++) {
        int own = axis < wide ? axis : axis + view->rank - rank;
        bool is_own = axis < wide ? own < view->rank : axis > wide && own >= wide;
        rest /= shape[axis] = is_own ? view->shape[own] : 1;
    }
    shape[wide] = rest;
    return dense_view(view->tensor, rank, shape);
}

static void transpose_factors(Scope *scope, const OldOperation *old) {
    for (int index = 0; index < 2; index++) {
        const View given = reshaped(&old->operands[index], "bnm");
        View view = given;
        scope_require(scope, old->attributes[index] <= 1);
        for (int axis = 1; old->attributes[index] && axis <= 2; axis++) {
            view.shape[axis] = given.shape[3 - axis];
            view.strides[axis] = given.strides[3 - axis];
        }
        scope_define(scope, index ? "b" : "a", view, index ? "bkm" : "bnk");
    }
}

/* Names the part of `whole` that is as long as `part` on an axis, and returns where it ends. */
static int define_part(Scope *scope, const char *name, const char *axes, const View *whole,
                       const View *part, int axis, int start) {
    scope_require(scope, axis < whole->rank && part->rank == whole->rank);
    if (scope->fault)
        return 0;
    const int end = start + part->shape[axis], padded = axis + OLD_MAX_RANK - whole->rank;
    scope_require(scope, end <= whole->shape[axis]);
    View view = reshaped(whole, axes);
    view.start += (size_t)start * view.strides[padded];
    view.shape[padded] = part->shape[axis];
    scope_define(scope, name, view, axes);
    return end;
}

static void slice_input(Scope *scope, const OldOperation *old) {
    const View *x = old->operands, *y = x + 1;
    define_part(scope, "part", "abcd", x, y, old->attributes[0], old->attributes[1]);
}

static void slice_output(Scope *scope, const OldOperation *old) {
    const View *dy = old->operands, *dx = dy + 1;
    define_part(scope, "part", "abcd", dx, dy, old->attributes[0], old->attributes[1]);
}

static void split_output(Scope *scope, const OldOperation *old) {
    const View *a = old->operands, *b = a + 1, *y = a + 2;
    int middle = define_part(scope, "front", "abcd", y, a, old->attributes[0], 0);
    define_part(scope, "back", "efgh", y, b, old->attributes[0], middle);
    scope_require(scope, view_size(a) + view_size(b) == view_size(y));
}

/* Windows of p by q go over images of h by w, and give i by j. Pads are top, left, bottom, right.
 */
static void set_window(Scope *scope, const int *pads, const int *strides, const int *dilations) {
    const int *lengths = scope->lengths;
    for (int axis = 0; axis < 2; axis++) {
        int64_t padded = (int64_t)lengths[(int)"hw"[axis]] + pads[axis] + pads[axis + 2];
        int64_t span = (int64_t)(lengths[(int)"pq"[axis]] - 1) * dilations[axis] + 1;
        scope_require(scope, strides[axis] > 0 && span > 0 && span <= padded &&
                                 lengths[(int)"ij"[axis]] == (padded - span) / strides[axis] + 1);
        scope->pattern.attributes[axis] = strides[axis];
        scope->pattern.attributes[2 + axis] = pads[axis];
        scope->pattern.attributes[4 + axis] = dilations[axis];
    }
    scope->pattern.attribute_count = 6;
}

static void add_attribute(Scope *scope, int value) {
    scope->pattern.attributes[scope->pattern.attribute_count++] = value;
}

static void convolution(Scope *scope, const OldOperation *old) {
    int given[OLD_MAX_ATTRIBUTES] = {0, 0, 0, 0, 1, 1, 1, 1, 1};
    memcpy(given, old->attributes, old->attribute_count * sizeof(int));
    set_window(scope, given, given + 4, given + 6);
    add_attribute(scope, given[8]);
}

/* The first and last windows must cover some of the image, or they would have no result. */
static void pooling(Scope *scope, const OldOperation *old) {
    const int *sides = old->attributes, *strides = sides + 2, *pads = sides + 4;
    for (int axis = 0; axis < 2; axis++) {
        int64_t last = (int64_t)(scope->lengths[(int)"ij"[axis]] - 1) * strides[axis] - pads[axis];
        scope_require(scope, pads[axis] < sides[axis] && last < scope->lengths[(int)"hw"[axis]]);
        scope->lengths[(int)"pq"[axis]] = sides[axis];
    }
    set_window(scope, pads, strides, (int[]){1, 1});
}

static void max_pooling(Scope *scope, const OldOperation *old) {
    pooling(scope, old);
    add_attribute(scope, scope->lengths['p']);
    add_attribute(scope, scope->lengths['q']);
}

/* It is a convolution with ones, with a group for each channel. */
static void average_pooling(Scope *scope, const OldOperation *old) {
    pooling(scope, old);
    add_attribute(scope, scope->lengths['c']);
}

#define GEMM "product:nm = matmul(x, weight); y = product"
#define GEMM_UPDATE "change:km = matmul(x:kn, dy); weight = weight - rate * change;"
#define BIAS_UPDATE(axis) "sum:" axis " += dy; bias = bias - rate * sum"

/* The primitives take images with their channels last, and filters with their windows first. */
#define CONV "image:nhwc = x; filters:pqgo = weight; out:nijo = conv(image, filters); y = out"
#define CONV_UPDATE                                                                                \
    "image:nhwc = x; out:nijo = dy; change:pqgo = conv_weights(image, out);"                       \
    "weight = weight - rate * change;"
#define AREAS                                                                                      \
    "ones:pq1c = 1; inside:1hwc = 1; covered:1ijc = conv(inside, ones);"                           \
    "area:ijc = select($8, #p * #q, covered:ijc);"

#define SPREAD "spread:c = sqrt(variance + epsilon);"
#define NORMALISE SPREAD "y = (x - mean) / spread * scale + bias"

#define EXPONENTIALS "peak:r max= x; total:r += exp(x - peak);"
#define TARGETS                                                                                    \
    "index:c = positions; is_target:rc = equal(to_float(index), label);"                           \
    "counted:1 += to_float(less_equal(0, label));"

#define SCRAMBLE(bits)                                                                             \
    "xor_shift(int_multiply(xor_shift(int_multiply(xor_shift(" bits                                \
    ", 0x10), 0x7feb352d), 0xf), 0x846ca68b), 0x10)"

/* clang-format off */
static const OldKind kinds[] = {
    {"gemm", "x:nk weight:km", "y:nm", .formula = GEMM},
    {"gemm", "x:nk weight:km bias:m", "y:nm", .formula = GEMM " + bias"},
    {"gemm_backward", "dy:nm weight:km", "dx:nk", .formula = "dx = matmul(dy, weight:mk)"},
    {"gemm_update", "x:nk dy:nm", "weight:km", .formula = GEMM_UPDATE},
    {"gemm_update", "x:nk dy:nm", "weight:km bias:m", .formula = GEMM_UPDATE BIAS_UPDATE("m")},
    {"matmul", "a b", "c:bnm", "c = matmul(a, b)", 2, .setup = transpose_factors},

    {"conv", "x:nchw weight:ogpq", "y:noij", CONV, 9, .setup = convolution},
    {"conv", "x:nchw weight:ogpq bias:o", "y:noij", CONV " + bias", 9, .setup = convolution},
    {"conv_backward", "dy:noij weight:ogpq", "dx:nchw",
     "out:nijo = dy; filters:pqgo = weight; image:nhwc = conv_data(out, filters); dx = image",
     9, .setup = convolution},
    {"conv_update", "x:nchw dy:noij", "weight:ogpq", CONV_UPDATE, 9, .setup = convolution},
    {"conv_update", "x:nchw dy:noij", "weight:ogpq bias:o", CONV_UPDATE BIAS_UPDATE("o"),
     9, .setup = convolution},
    {"max_pool", "x:nchw", "y:ncij", "image:nhwc = x; out:nijc = max_pool(image); y = out",
     8, .setup = max_pooling},
    {"max_pool_backward", "dy:ncij x:nchw", "dx:nchw",
     "image:nhwc = x; out:nijc = dy; sums:nhwc = max_pool_gradient(image, out); dx = sums",
     8, .setup = max_pooling},
    {"average_pool", "x:nchw", "y:ncij",
     AREAS "image:nhwc = x; sums:nijc = conv(image, ones); y = sums / area",
     9, .setup = average_pooling},
    {"average_pool_backward", "dy:ncij", "dx:nchw",
     AREAS "shares:nijc = dy / area; image:nhwc = conv_data(shares, ones); dx = image",
     9, .setup = average_pooling},

    {"batch_norm", "x:nc* scale:c bias:c running_mean,running_variance:c epsilon:1",
     "y:nc* mean,variance:c",
     "mean += x / (#n * #*); variance += (x - mean) * (x - mean) / (#n * #*);" NORMALISE,
     .test_formula = "mean = running_mean; variance = running_variance;" NORMALISE},
    {"batch_norm_sums", "dy:nc* x:nc* mean,variance:c epsilon:1", "dscale,dbias:c",
     .formula = SPREAD "dscale += dy * (x - mean) / spread; dbias += dy"},
    {"batch_norm_backward", "dy:nc* x:nc* scale:c mean,variance:c dscale,dbias:c epsilon:1",
     "dx:nc*", .formula = SPREAD
     "dx = scale / spread * (dy - ((x - mean) / spread * dscale + dbias) / (#n * #*))"},
    {"batch_norm_update", "mean,variance:c dscale,dbias:c kept,unbiasing:1",
     "scale:c bias:c running_mean,running_variance:c",
     .formula = "scale = scale - rate * dscale; bias = bias - rate * dbias;"
                "running_mean = kept * running_mean + (1 - kept) * mean;"
                "running_variance = kept * running_variance + (1 - kept) * unbiasing * variance"},

    {"relu", "x:e", "y:e", .formula = "y = maximum(x, 0)"},
    {"relu_backward", "dy:e y:e", "dx:e", .formula = "dx = select(less(0, y), dy, 0)"},
    {"sigmoid", "x:e", "y:e", .formula = "y = 1 / (1 + exp(0 - x))"},
    {"sigmoid_backward", "dy:e y:e", "dx:e", .formula = "dx = dy * y * (1 - y)"},
    {"tanh", "x:e", "y:e", .formula = "y = tanh(x)"},
    {"tanh_backward", "dy:e y:e", "dx:e", .formula = "dx = dy * (1 - y * y)"},
    {"clip", "x:e low,high:1", "y:e", .formula = "y = minimum(maximum(x, low), high)"},
    {"clip_backward", "dy:e x:e low,high:1", "dx:e",
     .formula = "dx = select(less(low, x), select(less(x, high), dy, 0), 0)"},
    {"dropout", "x:e keep:1", "y:e",
     "index:e = positions; seed:1 = " SCRAMBLE("int_add(step, " SCRAMBLE("$0") ")") ";"
     "y = select(less(fraction(" SCRAMBLE("int_add(index, seed)") "), keep), x / keep, 0)",
     1, .test_formula = "y = x"},

    {"add", "a:~abcd b:~abcd", "y:abcd", .formula = "y = a + b"},
    {"mul", "a:~abcd b:~abcd", "y:abcd", .formula = "y = a * b"},
    {"sum_to", "x:abcd", "y:~abcd", .formula = "y += x"},
    {"concat", "a:abcd b:efgh", "y", "front = a; back = b", 1, .setup = split_output},
    {"slice", "x", "y:abcd", "y = part", 2, .setup = slice_input},
    {"slice_backward", "dy:abcd", "dx:e", "dx = 0; part = dy", 2, .setup = slice_output},
    {"gather", "table:rw id:n", "y:nw",
     .formula = "row:n = to_int(select(less_equal(0, id), minimum(id, #r), #r));"
                "y:1nw = gather(table:1rw, row:1nw)"},

    {"softmax", "x:rc", "y:rc", .formula = EXPONENTIALS "y = exp(x - peak) / total"},
    {"softmax_backward", "dy:rc y:rc", "dx:rc", .formula = "dot:r += dy * y; dx = y * (dy - dot)"},
    {"cross_entropy", "x:rc label:r", "loss:1", .formula = EXPONENTIALS TARGETS
     "loss += select(is_target, (peak - x + log(total)) / counted, 0)"},
    {"cross_entropy_backward", "x:rc label:r", "dx:rc", .formula = EXPONENTIALS TARGETS
     "dx = select(less_equal(0, label), (exp(x - peak) / total - to_float(is_target)) / counted, 0)"},

    {"clip_scale", "squares:1 limit:1", "scale:1",
     .formula = "scale = limit / maximum(sqrt(squares), limit)"},
    {"sgd", "change:e", "weight:e", .formula = "weight = weight - rate * change"},
    {"sgd", "change:e scale:1", "weight:e", .formula = "weight = weight - rate * scale * change"},
};
/* clang-format on */

static void define_operand(Scope *scope, char *name, const char *axes, const View *view) {
    char *comma = strchr(name, ',');
    if (!comma) {
        scope_define(scope, name, reshaped(view, axes), axes);
        return;
    }
    *comma = '\0';
    const int size = view_size(view) / 2;
    scope_require(scope, view_size(view) == 2 * size);
    for (int half = 0; half < 2 && !scope->fault; half++) {
        const Tensor *tensor = scope_tensor(scope, view->start + half * size, size);
        scope_define(scope, half ? comma + 1 : name, dense_view(tensor, 1, &size), axes);
    }
}

static void define_operands(Scope *scope, const char *list, const View *views) {
    char word[2 * MAX_NAME];
    for (int length; sscanf(list, "%47s%n", word, &length) == 1; list += length, views++) {
        char *colon = strchr(word, ':');
        if (colon) {
            *colon = '\0';
            define_operand(scope, word, colon + 1, views);
        }
    }
}

static int count_words(const char *list) {
    int count = 1;
    for (; *list; list++)
        count += *list == ' ';
    return count;
}

static const OldKind *find_kind(Scope *scope, const OldOperation *old) {
    const char *fault = "its kind is unknown";
    for (const OldKind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (strcmp(kind->name, old->kind) != 0)
            continue;
        if (count_words(kind->inputs) == old->input_count &&
            count_words(kind->outputs) == old->output_count &&
            old->attribute_count <= kind->attributes)
            return kind;
        fault = "it has the wrong number of operands or attributes";
    }
    scope->fault = fault;
    return NULL;
}

void rewrite_operation(Scope *scope, const OldOperation *old, bool trains) {
    const OldKind *kind = find_kind(scope, old);
    if (!kind)
        return;
    scope->arguments = old->attributes;
    define_operands(scope, kind->inputs, old->operands);
    define_operands(scope, kind->outputs, old->operands + old->input_count);
    if (kind->setup)
        kind->setup(scope, old);
    formula_compile(scope, !trains && kind->test_formula ? kind->test_formula : kind->formula);
}
