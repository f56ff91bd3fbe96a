/* The engine interface: how a shared library offers its kernels to layoutbench.
 * The project's own kernels are offered the same way, so two builds can be timed in one process.
 *
 * Structs are valid during layoutbench_plan only. Fields are only ever appended, and appended
 * ones are safe to ignore; a new meaning gets a new op. */
#ifndef LAYOUTBENCH_ENGINE_H
#define LAYOUTBENCH_ENGINE_H
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif

enum { LAYOUTBENCH_COPY = 0, LAYOUTBENCH_REORDER = 1, LAYOUTBENCH_ZERO_PAD = 2 };

/* These work on f32, and the channels are dim 1.
 * Bias: dst = src * scale[channel] + shift[channel]; src and dst have one layout.
 * Mean: dst is one float per channel, described at the rank of src with extent 1 in all other dims. */
enum { LAYOUTBENCH_BIAS = 3, LAYOUTBENCH_MEAN = 4 };

/* A reorder that may also change the type, scale, shift and flip: dst = cast(src * scale + shift).
 * dtype and element_bytes describe src; element_bytes is 0 for a 4-bit type, whose element at an
 * even offset is the low half of its byte. Moves of 4-bit types come under this op too. */
enum { LAYOUTBENCH_CONVERT = 5 };

/* Conversions with further fields. Each op may also use the fields of those above it.
 * Grouped: group is set, since the last block of a scale or a shift is partial.
 * Padded: pad_before and pad_after are set. dst is that much larger than dims, and its border is zero.
 * Paged: src, dst or both have their own number of entries along one dim, and a table picks those
 * that dims counts. Such a plan is run by layoutbench_run_paged.
 * Elements are gathered, flipped, scaled and shifted, and then put inside the border or scattered. */
enum { LAYOUTBENCH_GROUPED = 6, LAYOUTBENCH_PADDED = 7, LAYOUTBENCH_PAGED = 8 };

/* How hard to plan. With MEASURE, an engine may time candidates on buffers of its own. */
enum { LAYOUTBENCH_ESTIMATE = 0, LAYOUTBENCH_MEASURE = 1 };

typedef struct {
    const char *tag;             /* canonical, such as "aBcd16b"; with gaps, only the order of the dims */
    uint64_t bytes;              /* first byte to last, padding and gaps included */
    const uint64_t *padded_dims; /* one per dim */
    const uint64_t *strides;     /* one per dim, in elements; for a blocked dim, from block to block */
    uint32_t has_gaps;           /* a view: the bytes between its elements must not be written */
    uint32_t block_count;
    const uint32_t *block_dims;  /* the inner blocks, outermost first */
    const uint64_t *block_sizes;
} layoutbench_layout;

typedef struct {
    uint32_t struct_bytes;         /* sizeof as the caller knows it; later fields count as absent */
    uint32_t op;
    uint32_t element_bytes;
    uint32_t rank;
    const uint64_t *dims;          /* logical extents of the move */
    const char *dtype;             /* "f32", "bf16", "u8", ... */
    const layoutbench_layout *src; /* the same as dst for copy and zero-pad */
    const layoutbench_layout *dst;
    uint32_t threads;              /* at most this many, the calling thread among them */
    const uint32_t *cpus;          /* one per thread, the caller's first; NULL for anywhere */
    const char *max_isa;           /* "portable", "avx2", "avx512", "neon"; NULL for the best there is */
    const float *scale;            /* bias: one per channel; convert: row-major over scale_dims; or NULL */
    const float *shift;
    const char *dst_dtype;         /* for convert; else NULL */
    const uint64_t *scale_dims;    /* one per dim, and dividing it: consecutive indices of dst share a value */
    const uint64_t *shift_dims;
    uint32_t flipped_dims;         /* for convert: with bit d set, src is read backwards along dim d */
    uint32_t effort;
    uint32_t read_next;            /* non-zero: dst is read right after each call, so plan for both together */
    const uint64_t *group;         /* one per dim, or NULL: the indices that share a value. scale_dims then counts the blocks, or is 1 */
    const uint64_t *pad_before;    /* one per dim, or NULL */
    const uint64_t *pad_after;
    uint64_t gather_entries;       /* the extent of src along gather_dim; 0 without a gather */
    uint64_t scatter_entries;      /* the extent of dst along scatter_dim; 0 without a scatter */
    uint32_t gather_dim;
    uint32_t scatter_dim;
} layoutbench_case;

/* NULL where the engine does not support the case or know the op. Not timed with the run.
 * The engine owns its worker threads, pins them to cpus, and may keep them between plans. */
void *layoutbench_plan(const layoutbench_case *c);

/* Returns 0 once dst holds every element and its padding is zero, whatever it held before.
 * Zero-pad works on dst in place and leaves its elements alone; src is NULL.
 * The buffers do not overlap and are aligned to an element at least. The harness passes sources
 * whose padding is zero. It times finite, normal, non-zero floats, and verifies all other values too.
 * Others may use the gaps of dst meanwhile; those of src may be read.
 * Different plans may run at the same time; one plan never does. */
int layoutbench_run(void *plan, const void *src, void *dst);

void layoutbench_free(void *plan);

/* Optional: layoutbench_run for LAYOUTBENCH_PAGED, which is offered only to an engine that has it.
 * gather holds dims[gather_dim] entries of src, and scatter dims[scatter_dim] distinct entries of dst;
 * a table that the case lacks is NULL. Their contents may differ in every call.
 * Entries of dst that scatter does not name must not be written. */
int layoutbench_run_paged(void *plan, const size_t *gather, const size_t *scatter, const void *src, void *dst);
/* Optional: the instruction set that the plan uses. */
const char *layoutbench_isa(void *plan);
/* Optional: a short name of the code that the plan runs, for the column "implementation".
 * Both strings must stay valid until the plan is freed. */
const char *layoutbench_implementation(void *plan);
/* Optional: a plan for the same functions that runs the way the library's own API does, on rayon.
 * The gate times it too, where both builds export it. */
void *layoutbench_plan_rayon(const layoutbench_case *c);
/* Optional: called after the engine's turn, to put spinning workers to sleep. */
void layoutbench_park(void);

/* In place of all the functions above, a library may offer a list of named functions, each tied to
 * its cases. layoutbench.h and the Rust crate make that list for you. */
typedef struct layoutbench_function {
    const char *name;                /* functions of one name count as one engine */
    const char *cases;               /* a case or a sweep on each line; it is asked to plan no other */
    const char *src_type, *dst_type; /* the element types that it expects; NULL for any */
    void *(*plan)(const struct layoutbench_function *self, const layoutbench_case *c);
    int (*run)(void *plan, const void *src, void *dst);
    void (*free)(void *plan);
    const char *(*error)(void *plan); /* why a run failed; may be NULL */
    const void *data;                 /* the library's own */
    const struct layoutbench_function *next;
} layoutbench_function;

/* The first of the list, which must stay as it is while the library is loaded. */
const layoutbench_function *layoutbench_functions(void);

#ifdef __cplusplus
}
#endif
#endif
