/* Offers your own functions to layoutbench, each tied to the cases that it is written for.
 * Include it in any number of a shared library's C or C++ files. It needs GCC or Clang.
 *
 * CASES has a case or a sweep on each line, and a function is called on no other. With * for its
 * dims, a line allows any dims and adds no case. Functions of one name count as one engine.
 * An element type that does not fit a case is an error. A type that C lacks, such as bf16, is passed
 * as its bits in unsigned integers; void and types of your own are not checked.
 *
 * In C or C++, with a body that has dims, threads, src and dst:
 *
 *     LAYOUTBENCH_FUNCTION("mine", "reorder f32 {256..4096*2}x1024 ab ba", float, float) {
 *         transpose(src, dst, dims[0], dims[1]);
 *     }
 *
 * With a planning step, as three functions like those of engine.h:
 *
 *     LAYOUTBENCH_PLANNED("mine", CASES, float, float, my_plan, my_run, my_free)
 *
 * In C++17, as lambdas. An exception becomes the row's note.
 *
 *     auto mine = layoutbench::function("mine", CASES,
 *         [](const layoutbench::Case &dims, const float *src, float *dst) { ... });
 *     auto other = layoutbench::planned("other", CASES, [](const layoutbench::Case &dims) {
 *         return [table = make_table(dims[0])](const float *src, float *dst) { ... };
 *     });
 */
#ifndef LAYOUTBENCH_H
#define LAYOUTBENCH_H
#include <stdlib.h>

#include "engine.h"

#ifdef __cplusplus
#include <exception>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>
extern "C" {
#endif

/* Weak, so that all files of a library share one list. */
__attribute__((weak, visibility("hidden"))) layoutbench_function *layoutbench_first;

__attribute__((weak, visibility("default"))) const layoutbench_function *layoutbench_functions(void) {
    return layoutbench_first;
}

static inline void layoutbench_add(layoutbench_function *function) {
    layoutbench_function **end = &layoutbench_first;
    while (*end) end = (layoutbench_function **)&(*end)->next;
    *end = function;
}

/* The plan of a LAYOUTBENCH_FUNCTION: the count of threads, and then the dims. */
static inline void *layoutbench_keep_dims(const layoutbench_case *c) {
    uint64_t *plan = (uint64_t *)malloc((1 + c->rank) * sizeof *plan);
    if (!plan) abort();
    plan[0] = c->threads;
    for (uint32_t dim = 0; dim < c->rank; dim++) plan[1 + dim] = c->dims[dim];
    return plan;
}

#define LAYOUTBENCH_FUNCTION(name, cases, Src, Dst) LAYOUTBENCH_FUNCTION_AS(__COUNTER__, name, cases, Src, Dst)

/* void *plan(const layoutbench_case *), int run(void *, const Src *, Dst *), void release(void *) */
#define LAYOUTBENCH_PLANNED(name, cases, Src, Dst, plan, run, release) \
    LAYOUTBENCH_PLANNED_AS(__COUNTER__, name, cases, Src, Dst, plan, run, release)

#define LAYOUTBENCH_NAME(what, id) layoutbench_##what##_##id

#define LAYOUTBENCH_FUNCTION_AS(id, name, cases, Src, Dst)                                              \
    static void LAYOUTBENCH_NAME(body, id)(const uint64_t *, uint32_t, const Src *, Dst *);             \
    static int LAYOUTBENCH_NAME(call, id)(void *plan, const Src *src, Dst *dst) {                       \
        LAYOUTBENCH_NAME(body, id)((uint64_t *)plan + 1, (uint32_t)((uint64_t *)plan)[0], src, dst);    \
        return 0;                                                                                       \
    }                                                                                                   \
    LAYOUTBENCH_PLANNED_AS(id, name, cases, Src, Dst, layoutbench_keep_dims, LAYOUTBENCH_NAME(call, id), free) \
    static void LAYOUTBENCH_NAME(body, id)(                                                             \
        __attribute__((unused)) const uint64_t *dims, __attribute__((unused)) uint32_t threads,         \
        __attribute__((unused)) const Src *src, Dst *dst)

#define LAYOUTBENCH_PLANNED_AS(id, name, cases, Src, Dst, plan, run, release)                           \
    static void *LAYOUTBENCH_NAME(plan, id)(const layoutbench_function *self, const layoutbench_case *c) { \
        (void)self;                                                                                     \
        return plan(c);                                                                                 \
    }                                                                                                   \
    static int LAYOUTBENCH_NAME(run, id)(void *handle, const void *src, void *dst) {                    \
        return run(handle, (const Src *)src, (Dst *)dst);                                               \
    }                                                                                                   \
    __attribute__((constructor)) static void LAYOUTBENCH_NAME(add, id)(void) {                          \
        static layoutbench_function function = {                                                        \
            name, cases, LAYOUTBENCH_TYPE(Src), LAYOUTBENCH_TYPE(Dst), LAYOUTBENCH_NAME(plan, id),      \
            LAYOUTBENCH_NAME(run, id), release, NULL, NULL, NULL};                                      \
        layoutbench_add(&function);                                                                     \
    }

#ifndef __cplusplus
#define LAYOUTBENCH_TYPE(T)                                                                             \
    _Generic((T *)0, float *: "f32", double *: "f64", int8_t *: "s8", uint8_t *: "u8", int16_t *: "s16", \
             uint16_t *: "u16", int32_t *: "s32", uint32_t *: "u32", int64_t *: "s64", uint64_t *: "u64", \
             default: (const char *)0)
#else
}
#define LAYOUTBENCH_TYPE(T) layoutbench::detail::type_name((const T *)nullptr)

namespace layoutbench {

/* What a function is asked to do. Indexing it gives the dims, in logical order. */
struct Case {
    std::vector<size_t> dims;
    std::vector<size_t> src_strides, dst_strides; /* in elements; for a blocked dim, from block to block */
    size_t threads;                               /* at most this many, the calling thread among them */
    std::vector<float> scale, shift;              /* of a convert or a bias, row-major; or empty */
    std::vector<size_t> cpus;                     /* where to pin each thread; empty for anywhere */

    size_t operator[](size_t dim) const { return dims[dim]; }
};

namespace detail {

inline const char *type_name(const float *) { return "f32"; }
inline const char *type_name(const double *) { return "f64"; }
inline const char *type_name(const int8_t *) { return "s8"; }
inline const char *type_name(const uint8_t *) { return "u8"; }
inline const char *type_name(const int16_t *) { return "s16"; }
inline const char *type_name(const uint16_t *) { return "u16"; }
inline const char *type_name(const int32_t *) { return "s32"; }
inline const char *type_name(const uint32_t *) { return "u32"; }
inline const char *type_name(const int64_t *) { return "s64"; }
inline const char *type_name(const uint64_t *) { return "u64"; }
inline const char *type_name(const void *) { return nullptr; }

template <class To, class From> std::vector<To> array(const From *start, size_t count) {
    return start ? std::vector<To>(start, start + count) : std::vector<To>();
}

inline Case case_of(const layoutbench_case *c) {
    auto values = [c](const float *start, const uint64_t *shape) {
        /* A bias has no shape for its values, which are one for each channel. */
        size_t count = start && !shape ? c->dims[1] : 1;
        for (size_t extent : array<size_t>(shape, c->rank)) count *= extent;
        return array<float>(start, count);
    };
    return {array<size_t>(c->dims, c->rank), array<size_t>(c->src->strides, c->rank),
            array<size_t>(c->dst->strides, c->rank), c->threads, values(c->scale, c->scale_dims),
            values(c->shift, c->shift_dims), array<size_t>(c->cpus, c->threads)};
}

template <class Src, class Dst> struct Plan {
    std::function<void(const Src *, Dst *)> run;
    std::string error;

    template <class Work> int attempt(Work work) {
        try {
            if (error.empty()) work();
        } catch (const std::exception &exception) {
            error = std::string("it threw: ") + exception.what();
        }
        return !error.empty();
    }
};

/* The last argument only names the element types. */
template <class Planner, class Src, class Dst>
const layoutbench_function *add(std::string name, std::string cases, Planner planner,
                                std::function<void(const Src *, Dst *)> *) {
    using P = Plan<Src, Dst>;
    struct Data {
        std::string name, cases;
        Planner planner;
    };
    auto data = new Data{name, cases, planner};
    auto function = new layoutbench_function{
        data->name.c_str(), data->cases.c_str(), LAYOUTBENCH_TYPE(Src), LAYOUTBENCH_TYPE(Dst),
        [](const layoutbench_function *self, const layoutbench_case *c) -> void * {
            auto plan = new P;
            plan->attempt([&] { plan->run = ((const Data *)self->data)->planner(case_of(c)); });
            return plan;
        },
        [](void *plan, const void *src, void *dst) {
            return ((P *)plan)->attempt([=] { ((P *)plan)->run((const Src *)src, (Dst *)dst); });
        },
        [](void *plan) { delete (P *)plan; },
        [](void *plan) { return ((P *)plan)->error.c_str(); },
        data, nullptr};
    layoutbench_add(function);
    return function;
}

template <class Run, class Src, class Dst>
auto planner_of(Run run, std::function<void(const Case &, const Src *, Dst *)> *) {
    return [run](const Case &c) { return [run, c](const Src *src, Dst *dst) { run(c, src, dst); }; };
}

}  // namespace detail

template <class Planner> auto planned(std::string name, std::string cases, Planner planner) {
    using Run = decltype(std::function{planner(std::declval<const Case &>())});
    return detail::add(name, cases, planner, (Run *)nullptr);
}

template <class Run> auto function(std::string name, std::string cases, Run run) {
    return planned(name, cases, detail::planner_of(run, (decltype(std::function{run}) *)nullptr));
}

}  // namespace layoutbench
#endif
#endif
