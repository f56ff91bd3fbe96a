/* Passes every call on to the library in $REAL_ENGINE. The case that is planned $FAULTY_CASE-th,
 * counting distinct cases from 1, is PERCENT slower, and every 40th call of each of its plans stalls
 * for STALL call-times. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "engine.h"

typedef struct {
    void *real;
    double share, calls_owed;
    int is_short, stall, calls;
} plan;

/* Volatile, so that the two sides differ in their data and not in their code. */
static volatile struct { int percent, stall, never_zero; } fault = {PERCENT, STALL, 1};

static void *(*real_plan)(const layoutbench_case *);
static int (*real_run)(void *, const void *, void *);
static void (*real_free)(void *);

__attribute__((constructor)) static void load(void) {
    void *library = dlopen(getenv("REAL_ENGINE"), RTLD_NOW);
    if (!library) abort();
    real_plan = dlsym(library, "layoutbench_plan");
    real_run = dlsym(library, "layoutbench_run");
    real_free = dlsym(library, "layoutbench_free");
}

static int number_of(const layoutbench_case *c) {
    static char seen[64][128];
    char name[128];
    snprintf(name, sizeof name, "%u %s %s %llu", c->op, c->src->tag, c->dst->tag, (unsigned long long)c->dst->bytes);
    int index = 0;
    while (index < 63 && seen[index][0] && strcmp(seen[index], name)) index++;
    strcpy(seen[index], name);
    return index + 1;
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

void *layoutbench_plan(const layoutbench_case *c) {
    void *real = real_plan(c);
    if (!real) return NULL;
    plan *p = malloc(sizeof *p);
    int is_faulty = number_of(c) == atoi(getenv("FAULTY_CASE"));
    *p = (plan){.real = real, .share = is_faulty * fault.percent / 100.0, .stall = is_faulty * fault.stall};
    return p;
}

/* A long call is drawn out. One too short to time is now and then made twice. */
int layoutbench_run(void *handle, const void *src, void *dst) {
    plan *p = handle;
    if (++p->calls % 40 == 0)
        for (int again = 0; again < p->stall; again++) real_run(p->real, src, dst);
    if (p->is_short) {
        for (p->calls_owed += p->share; p->calls_owed >= 1; p->calls_owed--) real_run(p->real, src, dst);
        return real_run(p->real, src, dst);
    }
    double start = nanoseconds();
    int status = real_run(p->real, src, dst);
    double took = nanoseconds() - start;
    p->is_short = took < 4000;
    while (nanoseconds() < start + took * (1 + p->share)) {}
    return status;
}

void layoutbench_free(void *handle) {
    real_free(((plan *)handle)->real);
    free(handle);
}
