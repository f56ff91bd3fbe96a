/* A whole engine: copies and reorders between any two layouts, an element at a time.
 *
 * To time your own kernels, choose one in layoutbench_plan and call it in layoutbench_run.
 * engine.h describes the case. */
#include <stdlib.h>
#include <string.h>

#include "engine.h"

typedef struct {
    uint32_t rank, element_bytes;
    uint64_t dims[12];
    uint64_t *src_offsets[12], *dst_offsets[12]; /* per dim: the bytes that each index adds */
    uint64_t bytes_to_clear;
} plan;

static uint64_t *offsets_along(const layoutbench_case *c, const layoutbench_layout *layout, uint32_t dim) {
    uint64_t *offsets = calloc(c->dims[dim] + 1, sizeof *offsets);
    for (uint64_t index = 0; offsets && index < c->dims[dim]; index++) {
        uint64_t rest = index, offset = 0, block_stride = 1;
        for (uint32_t block = layout->block_count; block-- > 0;) {
            if (layout->block_dims[block] == dim) {
                offset += rest % layout->block_sizes[block] * block_stride;
                rest /= layout->block_sizes[block];
            }
            block_stride *= layout->block_sizes[block];
        }
        offsets[index] = (offset + rest * layout->strides[dim]) * c->element_bytes;
    }
    return offsets;
}

/* The case is gone after this call, so the plan keeps what it needs. */
void *layoutbench_plan(const layoutbench_case *c) {
    if (c->op != LAYOUTBENCH_COPY && c->op != LAYOUTBENCH_REORDER) return NULL;
    plan *p = calloc(1, sizeof *p);
    if (!p) return NULL;
    p->rank = c->rank;
    p->element_bytes = c->element_bytes;
    for (uint32_t dim = 0; dim < c->rank; dim++) {
        p->dims[dim] = c->dims[dim];
        p->src_offsets[dim] = offsets_along(c, c->src, dim);
        p->dst_offsets[dim] = offsets_along(c, c->dst, dim);
        if (!p->src_offsets[dim] || !p->dst_offsets[dim]) {
            layoutbench_free(p);
            return NULL;
        }
        /* Padding must end as zero. Views have none, so their gaps stay untouched. */
        if (c->dst->padded_dims[dim] != c->dims[dim]) p->bytes_to_clear = c->dst->bytes;
    }
    return p;
}

static void move(const plan *p, uint32_t dim, const char *src, char *dst) {
    if (dim == p->rank) {
        memcpy(dst, src, p->element_bytes);
        return;
    }
    for (uint64_t index = 0; index < p->dims[dim]; index++)
        move(p, dim + 1, src + p->src_offsets[dim][index], dst + p->dst_offsets[dim][index]);
}

int layoutbench_run(void *handle, const void *src, void *dst) {
    const plan *p = handle;
    memset(dst, 0, p->bytes_to_clear);
    move(p, 0, src, dst);
    return 0;
}

void layoutbench_free(void *handle) {
    plan *p = handle;
    for (uint32_t dim = 0; dim < p->rank; dim++) {
        free(p->src_offsets[dim]);
        free(p->dst_offsets[dim]);
    }
    free(p);
}
