/* As much of BPF as the macOS platform layer uses. The instruction set is the one that Linux has. */
#include <linux/filter.h>
#include <stdint.h>

#define bpf_insn sock_filter
#define BPF_WORDALIGN(size) (((size) + 3) & ~(size_t)3)

enum { BIOCSBLEN = 0x4266, BIOCSETF, BIOCGDLT, BIOCSETIF, BIOCGSTATS, BIOCIMMEDIATE };
enum { DLT_NULL = 0, DLT_EN10MB = 1, DLT_PPP = 9, DLT_RAW = 12 };

struct bpf_program {
    unsigned bf_len;
    struct bpf_insn *bf_insns;
};

struct bpf_stat {
    unsigned bs_recv, bs_drop;
};

struct bpf_hdr {
    struct {
        int32_t tv_sec, tv_usec;
    } bh_tstamp;
    uint32_t bh_caplen, bh_datalen;
    uint16_t bh_hdrlen;
};
