/* Each system call and each allocation fails in turn, and the run is stopped at each step. */
#include "rig.h"

static struct {
    uint32_t call;
    int error;
    bool is_lasting;
} fault;

static int failing_call(void) {
    return sim.calls == fault.call || (fault.is_lasting && sim.calls > fault.call) ? fault.error : 0;
}

enum { ON_RAW_SOCKETS = 1, AS_A_TRACE = 2, REJECTED = 4, VARIANTS = 8 };

static void prepare_variant(rp_kind kind, int variant) {
    prepare(variant & REJECTED ? rejecting : answering);
    t.plan.rounds = 2;
    t.delay = 2 * MS;
    if (variant & ON_RAW_SOCKETS) sim.open_errors[RP_PING_SOCKET] = EACCES;
    if (variant & AS_A_TRACE) add_trace(kind, RP_IPV4, 2, 2);
    else add(kind, RP_IPV4, 2), add(kind, RP_IPV6, 2);
}

/* Something comes back for every probe, so silence or a denial is a lie. False once the run ends
 * before the failing call. */
static bool survives_fault(rp_kind kind, int variant) {
    rp_state truth = variant & REJECTED ? RP_REJECTED : RP_ANSWERED;
    prepare_variant(kind, variant);
    sim.trouble = failing_call;
    int result = start();
    if (result < 0) {
        CHECK(result == -fault.error && !t.engine && sim.open_descriptors == 0 && sim.live_allocations == 0);
        return true;
    }
    while (result == 0 && !rp_engine_is_done(t.engine)) {
        result = rp_engine_step(t.engine, RP_SECOND);
        if (result == -EINTR && !fault.is_lasting) result = 0;
        CHECK(sim.now - t.began < 20 * RP_SECOND);
    }
    CHECK(result == 0 || result == -fault.error);
    stop();
    CHECK(count(truth) + count(RP_ERROR) + (result ? count(RP_UNSENT) : 0) == t.plan.probe_count);
    CHECK(sim.calls >= fault.call || all(truth));
    return sim.calls >= fault.call;
}

static void each_call_fails_in_turn(void) {
    static const int ERRORS[] = {ENOMEM, EMFILE, ENOBUFS, EINTR, EIO};
    EACH_KIND(kind) for (int variant = 0; variant < VARIANTS; variant++) {
        if (variant & ON_RAW_SOCKETS && kind != RP_ICMP) continue;
        for (size_t i = 0; i < 2 * LENGTH(ERRORS); i++) {
            fault.error = ERRORS[i / 2];
            fault.is_lasting = i % 2;
            fprintf(stderr, "kind %d, variant %d, errno %d, lasting %d\n", kind, variant, fault.error, fault.is_lasting);
            for (fault.call = 1; survives_fault(kind, variant);) fault.call++;
            CHECK(fault.call > 15);
        }
    }
}

static void each_allocation_fails_in_turn(void) {
    EACH_KIND(kind) for (int variant = 0; variant <= AS_A_TRACE; variant += AS_A_TRACE) {
        uint32_t allocation = 0;
        for (int result = -1; result < 0;) {
            prepare_variant(kind, variant);
            sim.failing_allocation = ++allocation;
            result = start();
            CHECK(result == 0 || (result == -ENOMEM && !t.engine));
            CHECK(result == 0 || (sim.open_descriptors == 0 && sim.live_allocations == 0));
        }
        finish();
        sim.failing_allocation = 0;
        CHECK(allocation == sim.allocations + 1 && allocation > 5 && all(RP_ANSWERED));
    }
}

static void stopping_at_any_step_leaves_the_rest_unsent(void) {
    bool is_done = false;
    for (int steps = 0; !is_done; steps++) {
        prepare(answering);
        add_every_kind(70);
        CHECK(start() == 0);
        for (int i = 0; i < steps; i++) CHECK(rp_engine_step(t.engine, RP_SECOND) == 0);
        is_done = rp_engine_is_done(t.engine);
        stop();
        CHECK(count(RP_ANSWERED) + count(RP_UNSENT) == 560 && is_done == all(RP_ANSWERED));
    }
}

int main(int argc, char **argv) {
    static const test_case cases[] = {
        CASE(each_call_fails_in_turn),
        CASE(each_allocation_fails_in_turn),
        CASE(stopping_at_any_step_leaves_the_rest_unsent),
    };
    return run_case(cases, LENGTH(cases), argc, argv);
}
