/* Passes every call on to the library in $REAL_ENGINE. The case that is planned $FAULTY_CASE-th,
 * counting distinct cases from 1, has the fault in FAULT, such as -DFAULT=.PERCENT=2:
 *   PERCENT     it is that much slower
 *   STALL       every 40th call of a plan stalls for that many call-times
 *   PLANS       that many plans in 100 are five times as slow
 *   SPELLS      that many spells of 30 ms in 100 are five times as slow
 *   PLANNING    planning takes that many milliseconds more
 *   FIRST_CALL  each plan's first call takes twice its time and that many milliseconds
 *   RACE        one call in that many, at random, leaves a wrong byte */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "engine.h"

typedef struct {
    void *real;
    double share, calls_owed, time_owed;
    int is_faulty, is_short, is_slow, calls;
    uint64_t bytes;
} plan;

/* Volatile, so that the two sides differ in their data and not in their code. */
static volatile struct {
    int never_zero, PERCENT, STALL, PLANS, SPELLS, PLANNING, FIRST_CALL, RACE;
} fault = {1, FAULT};

static void *(*real_plan)(const layoutbench_case *);
static int (*real_run)(void *, const void *, void *);
static void (*real_free)(void *);

__attribute__((constructor)) static void load(void) {
    void *library = dlopen(getenv("REAL_ENGINE"), RTLD_NOW);
    if (!library) abort();
    srand(getpid());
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

/* Whether this moment lies in a slow spell. Each spell is drawn by a hash of its number. */
static int is_slow_spell(void) {
    uint64_t hash = (uint64_t)(nanoseconds() / 30e6) * 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    return (int)((hash >> 32) % 100) < fault.SPELLS;
}

void *layoutbench_plan(const layoutbench_case *c) {
    void *real = real_plan(c);
    if (!real) return NULL;
    plan *p = malloc(sizeof *p);
    int is_faulty = number_of(c) == atoi(getenv("FAULTY_CASE"));
    *p = (plan){.real = real, .share = is_faulty * fault.PERCENT / 100.0, .is_faulty = is_faulty,
                .is_slow = rand() % 100 < fault.PLANS, .bytes = c->dst->bytes};
    if (is_faulty && fault.PLANNING) usleep(1000 * fault.PLANNING);
    return p;
}

/* A wait this long follows a call on both sides. A shorter one overlaps the call's last stores: alone,
 * a wait of 1% adds under 0.2% to a copy of 256 KiB. */
static const double DRAIN_NANOSECONDS = 300;

/* A long call is drawn out. One too short to time is now and then made twice. */
static int run_slowed(plan *p, const void *src, void *dst) {
    if (p->is_short) {
        for (p->calls_owed += p->share; p->calls_owed >= 1; p->calls_owed--) real_run(p->real, src, dst);
        return real_run(p->real, src, dst);
    }
    double start = nanoseconds();
    int status = real_run(p->real, src, dst);
    double end = nanoseconds(), now = end, took = end - start;
    p->is_short = took < 4000;
    p->time_owed += DRAIN_NANOSECONDS + (took + DRAIN_NANOSECONDS) * p->share;
    while (now < end + p->time_owed) now = nanoseconds();
    /* The next wait makes up for the clock's last step, but not for an interrupt. */
    p->time_owed = now - end - p->time_owed < DRAIN_NANOSECONDS ? p->time_owed - (now - end) : 0;
    return status;
}

int layoutbench_run(void *handle, const void *src, void *dst) {
    plan *p = handle;
    int status = run_slowed(p, src, dst), again = 0;
    if (!p->is_faulty) return status;
    if (++p->calls == 1 && fault.FIRST_CALL) {
        usleep(1000 * fault.FIRST_CALL);
        again = 1;
    }
    if (p->calls % 40 == 0) again = fault.STALL;
    if (p->is_slow || (fault.SPELLS && is_slow_spell())) again = 4;
    while (again--) real_run(p->real, src, dst);
    if (fault.RACE && rand() % fault.RACE == 0) ((char *)dst)[p->bytes - 1] ^= 0x40;
    return status;
}

void layoutbench_free(void *handle) {
    real_free(((plan *)handle)->real);
    free(handle);
}
