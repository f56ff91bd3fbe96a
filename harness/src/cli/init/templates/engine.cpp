// A whole engine: copies and reorders between any two layouts, an element at a time.
//
// To time your own kernels, choose one in Plan's constructor and call it in Plan::run.
// engine.h describes the case.
#include <cstring>
#include <exception>
#include <vector>

#include "engine.h"

namespace {

// The bytes that `index` along `dim` adds to an element's address.
uint64_t offset_of(const layoutbench_case &c, const layoutbench_layout &layout, uint32_t dim, uint64_t index) {
    uint64_t offset = 0, block_stride = 1;
    for (uint32_t block = layout.block_count; block-- > 0;) {
        if (layout.block_dims[block] == dim) {
            offset += index % layout.block_sizes[block] * block_stride;
            index /= layout.block_sizes[block];
        }
        block_stride *= layout.block_sizes[block];
    }
    return (offset + index * layout.strides[dim]) * c.element_bytes;
}

class Plan {
  public:
    // The case is gone after this call, so the plan keeps what it needs.
    explicit Plan(const layoutbench_case &c) : element_bytes_(c.element_bytes), offsets_(c.rank) {
        for (uint32_t dim = 0; dim < c.rank; dim++) {
            for (uint64_t index = 0; index < c.dims[dim]; index++)
                offsets_[dim].push_back({offset_of(c, *c.src, dim, index), offset_of(c, *c.dst, dim, index)});
            // Padding must end as zero. Views have none, so their gaps stay untouched.
            if (c.dst->padded_dims[dim] != c.dims[dim]) bytes_to_clear_ = c.dst->bytes;
        }
    }

    void run(const char *src, char *dst) const {
        std::memset(dst, 0, bytes_to_clear_);
        move(0, src, dst);
    }

  private:
    struct Offset {
        uint64_t src, dst;
    };

    void move(size_t dim, const char *src, char *dst) const {
        if (dim == offsets_.size()) {
            std::memcpy(dst, src, element_bytes_);
            return;
        }
        for (const Offset &offset : offsets_[dim]) move(dim + 1, src + offset.src, dst + offset.dst);
    }

    size_t element_bytes_;
    size_t bytes_to_clear_ = 0;
    std::vector<std::vector<Offset>> offsets_;  // by dim, then by index
};

}  // namespace

void *layoutbench_plan(const layoutbench_case *c) {
    if (c->op != LAYOUTBENCH_COPY && c->op != LAYOUTBENCH_REORDER) return nullptr;
    // No exception may cross the C interface.
    try {
        return new Plan(*c);
    } catch (const std::exception &) {
        return nullptr;
    }
}

int layoutbench_run(void *plan, const void *src, void *dst) {
    static_cast<const Plan *>(plan)->run(static_cast<const char *>(src), static_cast<char *>(dst));
    return 0;
}

void layoutbench_free(void *plan) { delete static_cast<Plan *>(plan); }
